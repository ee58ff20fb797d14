package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/phasetree/phasetree/internal/attr"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engines"
	"github.com/phasetree/phasetree/internal/metric"
	"github.com/phasetree/phasetree/internal/page"
	"github.com/phasetree/phasetree/internal/terminal"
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

// server is what the collector's page says of one instance.
type server struct {
	engine           *engine.Engine
	finished, traced float64
	// scraped is set by up or by a count of finished requests.
	scraped, down bool
}

func serversOn(p *page.Page) map[string]*server {
	servers := map[string]*server{}
	for _, f := range p.Families {
		isFinished := strings.Contains(f.Name, exported(metric.RequestsFinished.Name))
		isTraced := strings.Contains(f.Name, exported(metric.RequestsTraced.Name))
		// The exporter may put a namespace in front, and page.Read renames a bare up.
		isUp := strings.HasSuffix(f.Name, "_"+metric.Up.Name)
		for _, series := range f.Series {
			name, e := series.Labels.Get(exported(attr.Instance)), engines.ByName(series.Labels.Get(exported(attr.Engine)))
			if !isTraced && (name == "" || !isFinished && !isUp) {
				continue
			}
			if name == "" && e != nil {
				name = "\xff" + e.Name // no label holds this byte
			}
			s, value := servers[name], p.Values[series.Value]
			if s == nil {
				s = new(server)
				servers[name] = s
			}
			switch s.engine = cmp.Or(s.engine, e); {
			case isTraced:
				s.traced += value
			case isFinished:
				s.scraped, s.finished = true, s.finished+value
			default:
				s.scraped, s.down = true, value == 0
			}
		}
	}
	return servers
}

func (v *visit) collector(p *page.Page) {
	servers := serversOn(p)
	// strays counts, by engine, the traces that were joined to no scraped server.
	strays := map[*engine.Engine]float64{}
	var lines []string
	names := slices.Sorted(maps.Keys(servers))
	for _, name := range names {
		if s := servers[name]; s.scraped {
			lines = append(lines, fmt.Sprintf("%s: %.0f requests finished, %.0f traced", terminal.Text(name), s.finished, s.traced))
		} else {
			strays[s.engine] += s.traced
		}
	}
	v.add("collector", fmt.Sprintf("servers with metrics: %d", len(lines)))
	v.add("servers", lines...)
	for _, name := range names {
		s, shown := servers[name], terminal.Text(name)
		switch {
		case s.down:
			v.problem(shown+" cannot be scraped", "the collector's log names the cause; or run the doctor on that server's address")
		case s.finished == 0 || s.traced > 0 || s.engine == nil:
		case strays[s.engine] == 0:
			v.problem(fmt.Sprintf("%s has finished %.0f requests, but the collector has no trace from it", shown, s.finished),
				append(v.tracing(s.engine, "URL"), "if that is done, send it a request and look again in 30 s: it may have been idle since the collector started")...)
		case s.engine.Spans != nil:
			v.problem(fmt.Sprintf("%s has finished %.0f requests, but no trace is known to be its own; %.0f of %s came from senders that match no target",
				shown, s.finished, strays[s.engine], s.engine.Title),
				slices.Concat([]string{"OTEL_RESOURCE_ATTRIBUTES=" + attr.Instance + "=" + shown + " in its environment; and if it does not trace yet:"}, v.tracing(s.engine, "URL"))...)
		}
	}
}
