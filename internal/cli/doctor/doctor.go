// Package doctor says what an inference server's telemetry gives, and how to
// turn on the rest.
package doctor

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/phasetree/phasetree/internal/base/endpoint"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/proxy"
	"github.com/phasetree/phasetree/internal/scrape"
	"github.com/phasetree/phasetree/internal/scrape/mapping"
	"github.com/phasetree/phasetree/internal/server/target"
	"github.com/phasetree/phasetree/internal/view/terminal"
)

// A collector's page holds those of a whole fleet.
const (
	maxBytes  = 32 * scrape.DefaultMaxBytes
	maxSeries = 32 * scrape.DefaultMaxSeries
)

// atOnce is how many addresses are examined side by side.
const atOnce = 16

// Doctor examines servers with GET requests alone.
type Doctor struct {
	Client *http.Client
	// Timeout is for all the requests to one address.
	Timeout time.Duration
	// CollectorHost goes into the flags that it suggests.
	CollectorHost string
}

// Examine makes one report for each address, be it an engine's or the collector's.
func (d *Doctor) Examine(ctx context.Context, addresses []url.URL) []Report {
	client := scrape.NewClient(d.Client, maxBytes, maxSeries)
	reports, visits, turns := make([]Report, len(addresses)), make([]visit, len(addresses)), make(chan struct{}, atOnce)
	var wg sync.WaitGroup
	for i, address := range addresses {
		turns <- struct{}{}
		wg.Go(func() {
			defer func() { <-turns }()
			ctx, cancel := context.WithTimeout(ctx, d.Timeout)
			defer cancel()
			reports[i].Address = endpoint.Redact(&address)
			visits[i] = visit{Doctor: d, client: client, address: address, Report: &reports[i]}
			visits[i].examine(ctx)
		})
	}
	wg.Wait()
	judgeCollectors(visits)
	return reports
}

// visit is the examination of one address.
type visit struct {
	*Doctor
	*Report
	client  *scrape.Client
	address url.URL
	// servers is set if the address is a collector's.
	servers map[key]*server
}

func (v *visit) examine(ctx context.Context) {
	reader := scrape.NewReader(v.client, target.Target{URL: v.address})
	defer reader.Close()
	failure := reader.Read(ctx)
	switch {
	case failure != nil && !failure.Answered():
		v.fail(failure)
		return
	case failure == nil && isCollectors(&reader.Page):
		v.servers = serversOn(&reader.Page)
		return
	}
	plan := reader.Plan
	e, models := plan.Engine, plan.Models
	if e == nil {
		// A router passes other probes on to its servers, so it is looked for first.
		if v.front(ctx) {
			return
		}
		if e = v.probe(ctx); e == nil {
			v.stranger(ctx, reader, failure)
			return
		}
		v.get(ctx, engine.ModelsPath, func(body []byte) { models = engine.ModelsIn(body) })
	}
	if plan.Model != "" {
		models = []string{plan.Model}
	}
	v.add("engine", e.Title)
	v.add("model", foreign(models)...)
	v.add("role", string(plan.Role))
	switch {
	case e.Setup.Always != nil && failure == nil && !plan.Gives(mapping.Row{Metric: e.Setup.Always}):
		v.problem("its metrics are off", e.Setup.Metrics)
	case plan.Engine != nil:
		v.add("page", foreign([]string{reader.URL().Path})...)
		v.metrics(e, plan)
	case e.Metrics == nil:
		v.add("page", "none: "+e.Title+" has no metrics of its own")
	case failure == nil && len(reader.Page.Families) == 0:
		v.add("page", "empty, as it is before the first request")
	case failure == nil || failure.Reason == scrape.NoPage:
		v.problem("it shows none of its metrics here", e.Setup.Metrics)
	default:
		v.fail(failure)
	}
	v.phases(ctx, e)
}

// front reports on an address that is not meant to have a page, if this is one.
func (v *visit) front(ctx context.Context) bool {
	for _, e := range all.All {
		for _, front := range e.Setup.Fronts {
			if !v.matches(ctx, front.Probe) {
				continue
			}
			v.add("engine", front.Title)
			v.add("page", front.Page)
			if front.Servers != nil {
				v.get(ctx, front.Probe.Path, func(body []byte) { v.add("servers", foreign(front.Servers(body))...) })
			}
			if !front.Remote {
				v.phases(ctx, e)
			}
			return true
		}
	}
	return false
}

func (v *visit) fail(failure *scrape.Failure) {
	remedy := failure.Remedy()
	switch failure.Reason {
	case scrape.Unauthorized:
		remedy = "pass the server's API key: --header 'Authorization: Bearer KEY'"
	case scrape.Certificate:
		remedy = "name the server's certificate authority with --ca-file"
	case scrape.Timeout:
		remedy = "check that the server is alive and not firewalled; if it is only slow, raise --timeout"
	case scrape.NoPage:
		remedy = "give the address of an inference server, or of the collector's prometheus exporter"
	}
	v.problem(terminal.Text(failure.Err.Error()), remedy)
}

func (v *visit) stranger(ctx context.Context, reader *scrape.Reader, failure *scrape.Failure) {
	switch {
	case (failure == nil || failure.Reason == scrape.NoPage) && v.isProxy(ctx):
		v.add("engine", "none that is known by name")
		v.add("tracing", byProxy)
	case failure != nil:
		v.fail(failure)
	case len(reader.Page.Families) == 0:
		v.problem("the metrics page is empty", "send the server a request, wait for one collection_interval if this is the collector, and look again")
	case hasFamily(&reader.Page, "otelcol_"):
		v.problem("these are the collector's own metrics", "give the address of its prometheus exporter")
	default:
		titles := all.Names(func(e *engine.Engine) bool { return e.Metrics != nil })
		v.problem("the page is that of no known engine", "give the address of a server that runs one of "+strings.Join(titles, ", "))
	}
}

// probe recognises a server that shows no metrics by its API.
func (v *visit) probe(ctx context.Context) *engine.Engine {
	e, _ := proxy.Detect(ctx, v.Client, &v.address, all.All) // the page's failure says more
	return e
}

func (v *visit) matches(ctx context.Context, probe engine.Probe) (found bool) {
	if probe.Body != nil {
		v.get(ctx, probe.Path, func(body []byte) { found = probe.Body.Match(body) })
	}
	return found
}

// get calls use only if the server has the path.
func (v *visit) get(ctx context.Context, path string, use func(body []byte)) {
	_ = v.client.Get(ctx, v.address.ResolveReference(&url.URL{Path: path}), func(_ http.Header, body []byte) *scrape.Failure {
		use(body)
		return nil
	})
}

func (v *visit) metrics(e *engine.Engine, plan *mapping.Plan) {
	var given, missing []string
	for _, row := range mapping.Rows() {
		rules := row.Rules(e)
		hinted := slices.IndexFunc(rules, func(r mapping.PrefixedRule) bool { return r.Needs != "" })
		switch {
		case plan.Gives(row):
			given = append(given, row.String())
		case len(rules) == 0 || plan.Role != "" && rules[0].NotOn == plan.Role:
		case plan.Hosts:
			missing = append(missing, row.String()+": needs the metrics of the engine inside this worker turned on, or the frontend as the target")
		case hinted >= 0:
			missing = append(missing, fmt.Sprintf("%s: needs %s", row, rules[hinted].Needs))
		default:
			missing = append(missing, fmt.Sprintf("%s: the page has no %s; some series appear only with their first request", row, rules[0].Names()[0]))
		}
	}
	v.add("metrics", given...)
	v.add("missing", missing...)
}
