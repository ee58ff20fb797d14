package fetch

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/base/endpoint"
)

// IsURL tells a backend's address from the name of a file.
func IsURL(name string) bool {
	scheme, _, ok := strings.Cut(strings.ToLower(strings.TrimSpace(name)), "://")
	return ok && (scheme == "http" || scheme == "https")
}

// address is what a URL says.
type address struct {
	// base is where the backend's /api lies. Its query goes with every call.
	base *url.URL
	// trace is set if the URL is that of one trace.
	trace pcommon.TraceID
	// A search in Jaeger's UI has a service and times.
	service      string
	since, until time.Time
	// organisation is Grafana's.
	organisation string
}

var (
	tracePath   = regexp.MustCompile(`^(.*?)/(?:trace|api(?:/v[23])?/traces)/([^/]+)$`)
	searchPath  = regexp.MustCompile(`^(.*?)/(?:search|api/traces|api/search|api/v3/traces)$`)
	explorePath = regexp.MustCompile(`^(.*?)(?:/a/grafana-exploretraces-app)?/explore$`)
	dataSource  = regexp.MustCompile(`^[\w-]+$`)
)

// parseAddress never quotes the URL in an error.
func parseAddress(text string) (a address, err error) {
	u, err := endpoint.Parse(text)
	if err != nil {
		return a, errors.New("a backend's URL " + err.Error())
	}
	path, query := strings.TrimRight(u.Path, "/"), u.Query()
	if match := tracePath.FindStringSubmatch(path); match != nil {
		var ok bool
		if a.trace, ok = parseTraceID(match[2]); !ok {
			return a, errors.New("the URL's trace id must be up to 32 hexadecimal digits")
		}
		path = match[1]
		query.Del("uiFind")
	} else if match := searchPath.FindStringSubmatch(path); match != nil {
		path, a.service, a.since, a.until = match[1], query.Get("service"), microseconds(query.Get("start")), microseconds(query.Get("end"))
		for _, key := range []string{"service", "start", "end", "limit", "lookback"} {
			query.Del(key)
		}
		for _, key := range []string{"operation", "tags", "tag", "minDuration", "maxDuration", "q", "query.service_name"} {
			if query.Get(key) != "" && query.Get(key) != "all" {
				return a, errors.New("the URL searches by " + key + ", which would leave out the requests' neighbours; give the backend's own URL, with --service, --since and --until")
			}
			query.Del(key)
		}
	} else if match := explorePath.FindStringSubmatch(path); match != nil {
		var uid string
		if uid, a.trace = grafanaPane(query); !dataSource.MatchString(uid) {
			return a, errors.New("this Grafana URL names no data source; copy the address of a trace in Explore, or give GRAFANA/api/datasources/proxy/uid/UID")
		}
		path, a.organisation, query = match[1]+"/api/datasources/proxy/uid/"+uid, query.Get("orgId"), nil
	}
	a.base = &url.URL{Scheme: u.Scheme, User: u.User, Host: u.Host, Path: path, RawQuery: query.Encode()}
	return a, nil
}

// grafanaPane finds the data source of an Explore or Drilldown page, and the
// trace that it shows, if any.
func grafanaPane(query url.Values) (uid string, trace pcommon.TraceID) {
	type pane struct {
		Datasource string
		Queries    []struct {
			Query      string
			Datasource struct{ UID string }
		}
	}
	// What does not fit these types is of no use, and leaves uid empty.
	var panes map[string]pane
	_ = json.Unmarshal([]byte(cmp.Or(query.Get("panes"), `{"left":`+query.Get("left")+`}`)), &panes)
	for _, key := range slices.Sorted(maps.Keys(panes)) {
		uid = cmp.Or(uid, panes[key].Datasource)
		for _, q := range panes[key].Queries {
			if id, ok := parseTraceID(strings.TrimSpace(q.Query)); ok {
				return cmp.Or(q.Datasource.UID, panes[key].Datasource), id
			}
		}
	}
	trace, _ = parseTraceID(query.Get("traceId"))
	return cmp.Or(uid, query.Get("var-ds")), trace
}

// parseTraceID allows for the leading zeros that both backends drop.
func parseTraceID(text string) (id pcommon.TraceID, ok bool) {
	raw, err := hex.DecodeString(strings.Repeat("0", max(0, 2*len(id)-len(text))) + text)
	if err != nil || len(raw) != len(id) {
		return id, false
	}
	id = pcommon.TraceID(raw)
	return id, !id.IsEmpty()
}

// microseconds is zero for anything else, such as Tempo's seconds.
func microseconds(text string) time.Time {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && n > 1e12 {
		return time.UnixMicro(n)
	}
	return time.Time{}
}
