package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/scrape/page"
	"github.com/phasetree/phasetree/internal/view/terminal"
)

// exported is a name as a Prometheus exporter spells it, before any suffix.
func exported(name string) string { return strings.ReplaceAll(name, ".", "_") }

func hasFamily(p *page.Page, prefix string) bool {
	return slices.ContainsFunc(p.Families, func(f *page.Family) bool { return strings.HasPrefix(f.Name, prefix) })
}

// isCollectors reports whether a page is that of the collector's prometheus exporter.
func isCollectors(p *page.Page) bool {
	label := exported(attr.Engine)
	return hasFamily(p, exported(metric.RequestsTraced.Name)) || slices.ContainsFunc(p.Families, func(f *page.Family) bool {
		return f.Series[0].Labels.Get(label) != "" || f.Series[0].Labels.Get(exported(attr.Instance)) != ""
	})
}

// server is an instance of an engine. Either may be unknown.
type server struct {
	name   string
	engine *engine.Engine
}

// tally is what a collector's page says of a server.
type tally struct {
	finished, traced       float64
	scraped, counted, down bool
}

func talliesOn(p *page.Page) map[server]*tally {
	tallies := map[server]*tally{}
	for _, f := range p.Families {
		isFinished := strings.Contains(f.Name, exported(metric.RequestsFinished.Name))
		isTraced := strings.Contains(f.Name, exported(metric.RequestsTraced.Name))
		// The exporter may put a namespace in front, and page.Read renames a bare up.
		isUp := strings.HasSuffix(f.Name, "_"+metric.Up.Name)
		for _, series := range f.Series {
			s := server{series.Labels.Get(exported(attr.Instance)), all.ByName(series.Labels.Get(exported(attr.Engine)))}
			if !isTraced && (s.name == "" || !isFinished && !isUp) {
				continue
			}
			if tallies[s] == nil {
				tallies[s] = new(tally)
			}
			switch t, value := tallies[s], p.Values[series.Value]; {
			case isTraced:
				t.traced += value
			case isFinished:
				t.scraped, t.counted, t.finished = true, true, t.finished+value
			default:
				t.scraped, t.down = true, value == 0
			}
		}
	}
	return tallies
}

// judgeCollectors takes all collectors together, since one replica may scrape
// a server whose traces another takes.
func judgeCollectors(visits []visit) {
	scraped, traced, strays := map[string]bool{}, map[string]float64{}, map[*engine.Engine]float64{}
	for _, v := range visits {
		for s, t := range v.tallies {
			scraped[s.name] = scraped[s.name] || t.scraped
			traced[s.name] += t.traced
		}
	}
	for _, v := range visits {
		for s, t := range v.tallies {
			if !scraped[s.name] {
				strays[s.engine] += t.traced
			}
		}
	}
	for _, v := range visits {
		if v.tallies == nil {
			continue
		}
		servers := slices.SortedFunc(maps.Keys(v.tallies), func(a, b server) int { return strings.Compare(a.name, b.name) })
		servers = slices.DeleteFunc(servers, func(s server) bool { return !v.tallies[s].scraped })
		lines := make([]string, len(servers))
		for i, s := range servers {
			lines[i] = fmt.Sprintf("%s: %s, %.0f traced", terminal.Text(s.name), v.tallies[s], traced[s.name])
		}
		v.add("collector", fmt.Sprintf("servers with metrics: %d", len(servers)))
		v.add("servers", lines...)
		for _, s := range servers {
			v.judge(s, traced[s.name], strays[s.engine])
		}
	}
}

func (t *tally) String() string {
	switch {
	case t.counted:
		return fmt.Sprintf("%.0f requests finished", t.finished)
	case t.down:
		return "down"
	default:
		return "no count of requests"
	}
}

// judge reports a server's problem. strays counts its engine's traces that belong to no scraped server.
func (v *visit) judge(s server, traced, strays float64) {
	name, t := terminal.Text(s.name), v.tallies[s]
	switch {
	case t.down:
		v.problem(name+" cannot be scraped", "the collector's log names the cause; or run the doctor on that server's address")
	case t.finished == 0 || traced > 0 || s.engine == nil:
	case strays == 0:
		v.problem(fmt.Sprintf("%s has finished %.0f requests, but the collector has no trace from it", name, t.finished),
			append(v.tracing(s.engine, "URL"),
				"if that is done, send it a request and look again in 30 s; if the collector has replicas, give the address of each")...)
	// Traces that are made from records or by the proxy need not bear the target's name.
	case s.engine.Spans != nil && s.engine.Records == nil:
		v.problem(fmt.Sprintf("%s has finished %.0f requests, but no trace is known to be its own; %.0f of %s match no one target",
			name, t.finished, strays, s.engine.Title),
			slices.Insert(v.tracing(s.engine, "URL"), 0,
				"OTEL_RESOURCE_ATTRIBUTES="+attr.Instance+"="+name+" in its environment; and if it does not trace yet:")...)
	}
}
