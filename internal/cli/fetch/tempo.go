package fetch

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// tempo's searches give only ids, so pages can be large. Its default
// query_end_cutoff moves a search of the last 30 s to an earlier time.
var tempo = backend{name: "Tempo", pageSize: 5000, resolution: time.Second, delay: 30 * time.Second, search: searchTempo}

// greetTempo fails if the backend is no Tempo.
func greetTempo(ctx context.Context, c *client) error {
	body, err := c.get(ctx, "/api/echo", nil)
	if err == nil && strings.TrimSpace(string(body)) != "echo" {
		return errNotJSON
	}
	return err
}

// searchTempo finds the traces that overlap a time.
func searchTempo(ctx context.Context, c *client, f filter, from, to time.Time, limit int) (page, error) {
	var conditions []string
	// TraceQL's strings are Go's.
	if f.service != "" {
		conditions = append(conditions, "resource.service.name="+strconv.Quote(f.service))
	}
	if f.key != "" {
		conditions = append(conditions, "resource."+f.key+"="+strconv.Quote(f.value))
	}
	body, err := c.get(ctx, "/api/search", url.Values{
		"q": {"{" + strings.Join(conditions, " && ") + "}"}, "limit": {strconv.Itoa(limit)}, "spss": {"1"},
		"start": {strconv.FormatInt(from.Unix(), 10)}, "end": {strconv.FormatInt(to.Unix(), 10)},
	})
	if err != nil {
		return page{}, err
	}
	var answer struct {
		Traces []struct {
			TraceID           string
			StartTimeUnixNano int64 `json:",string"`
		}
		Metrics struct{ CompletedJobs, TotalJobs int }
	}
	if json.Unmarshal(body, &answer) != nil {
		return page{}, errNotJSON
	}
	var p page
	if jobs := answer.Metrics; jobs.CompletedJobs < jobs.TotalJobs {
		p.incomplete = fmt.Errorf("it finished %d of a search's %d jobs", jobs.CompletedJobs, jobs.TotalJobs)
	}
	for _, found := range answer.Traces {
		id, ok := parseTraceID(found.TraceID)
		if !ok {
			return page{}, errNotJSON
		}
		p.hits = append(p.hits, hit{id: id, start: time.Unix(0, found.StartTimeUnixNano)})
	}
	return p, nil
}
