package explain

import (
	"cmp"
	"slices"
	"time"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// Report is what the input held. Its JSON form is for scripts, with times in seconds.
type Report struct {
	Spans    int     `json:"spans"`
	Requests int     `json:"requests"`
	Groups   []Group `json:"groups"`
	// Skips counts, by reason, the phases that could not be made.
	Skips   map[string]int64 `json:"skips"`
	Slowest []Request        `json:"slowest"`
}

// Group is the requests of one engine, model and role.
type Group struct {
	Engine      string       `json:"engine"`
	Model       string       `json:"model,omitempty"`
	Role        string       `json:"role,omitempty"`
	Total       Figures      `json:"total"`
	Phases      []PhaseGroup `json:"phases"`
	Unexplained Figures      `json:"unexplained"`
}

// PhaseGroup is one phase of a group's requests.
type PhaseGroup struct {
	Phase string `json:"phase"`
	Figures
	// Estimated is how many of the count are estimates.
	Estimated int `json:"estimated"`
}

// Figures are exact percentiles, by nearest rank.
type Figures struct {
	Count int     `json:"count"`
	P50   float64 `json:"p50"`
	P95   float64 `json:"p95"`
	P99   float64 `json:"p99"`
}

// Request is one request.
type Request struct {
	Engine       string    `json:"engine"`
	Model        string    `json:"model,omitempty"`
	Role         string    `json:"role,omitempty"`
	Instance     string    `json:"instance,omitempty"`
	RequestID    string    `json:"request_id,omitempty"`
	TraceID      string    `json:"trace_id"`
	SpanID       string    `json:"span_id"`
	Start        time.Time `json:"start"`
	Duration     float64   `json:"duration"`
	Unexplained  float64   `json:"unexplained"`
	InputTokens  *int64    `json:"input_tokens,omitempty"`
	OutputTokens *int64    `json:"output_tokens,omitempty"`
	Error        string    `json:"error,omitempty"`
	Note         string    `json:"note,omitempty"`
	Phases       []Phase   `json:"phases"`

	source *spanio.Request
}

// Phase is one phase of a request. Its offset is from the request's start.
type Phase struct {
	Phase    string  `json:"phase"`
	Timing   string  `json:"timing"`
	Offset   float64 `json:"offset"`
	Duration float64 `json:"duration"`
	Error    string  `json:"error,omitempty"`
}

const (
	// maxGroups keeps a new model name on every request from flooding the report.
	maxGroups = 1000
	// maxMatches is far more requests than share an id or a trace that a person would read.
	maxMatches = 1000
	// probeRole groups the requests that an engine made for itself.
	probeRole = "engine's own"
)

type groupKey struct{ engine, model, role string }

type samples struct {
	total, unexplained []time.Duration
	phases             [phase.NumKinds][]time.Duration
	estimated          [phase.NumKinds]int
}

// Report ends the input.
func (e *Explainer) Report() *Report {
	t, groups, keep := e.Table(), map[groupKey]*samples{}, e.options.Slowest
	if e.options.Request != "" {
		keep = maxMatches
	}
	var slowest []*spanio.Request
	trim := func() {
		slices.SortStableFunc(slowest, func(a, b *spanio.Request) int { return cmp.Compare(b.Duration(), a.Duration()) })
		slowest = slices.Delete(slowest, min(len(slowest), keep), len(slowest))
	}
	for r := range t.Legs() {
		if t.rows.at(r.Index).flags&picked == 0 {
			continue
		}
		key := groupKey{r.Engine, r.Model, string(r.Role)}
		if r.Probe {
			key.role = probeRole
		}
		if groups[key] == nil && len(groups) >= maxGroups {
			key = groupKey{engine: "(others)"}
		}
		s := groups[key]
		if s == nil {
			s = new(samples)
			groups[key] = s
		}
		s.total = append(s.total, r.Duration())
		if len(r.Phases) > 0 {
			s.unexplained = append(s.unexplained, r.Unexplained())
		}
		for kind, total := range r.Totals() {
			if total.Present {
				s.phases[kind] = append(s.phases[kind], total.Duration)
				if total.Timing == phase.Estimated {
					s.estimated[kind]++
				}
			}
		}
		if slowest = append(slowest, r.Request.Request); len(slowest) > 2*keep+64 {
			trim()
		}
	}
	trim()

	report := &Report{Spans: e.spans, Groups: []Group{}, Skips: map[string]int64{}, Slowest: []Request{}}
	for key, s := range groups {
		g := Group{Engine: key.engine, Model: key.model, Role: key.role, Total: figures(s.total), Phases: []PhaseGroup{}, Unexplained: figures(s.unexplained)}
		for _, kind := range phase.InOrder {
			if len(s.phases[kind]) > 0 {
				g.Phases = append(g.Phases, PhaseGroup{kind.String(), figures(s.phases[kind]), s.estimated[kind]})
			}
		}
		report.Groups = append(report.Groups, g)
		if key.role != probeRole {
			report.Requests += g.Total.Count
		}
	}
	slices.SortFunc(report.Groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(a.Engine, b.Engine), cmp.Compare(a.Model, b.Model), cmp.Compare(b.Role, a.Role))
	})
	for _, stats := range e.assembler.Stats() {
		for reason := range phase.NumReasons {
			if n := stats.Skips[reason].Load(); n > 0 {
				report.Skips[reason.String()] += n
			}
		}
	}
	for _, r := range slowest {
		report.Slowest = append(report.Slowest, describe(r))
	}
	return report
}

func figures(durations []time.Duration) Figures {
	n := len(durations)
	if n == 0 {
		return Figures{}
	}
	slices.Sort(durations)
	at := func(percent int) float64 { return durations[(n*percent+99)/100-1].Seconds() }
	return Figures{Count: n, P50: at(50), P95: at(95), P99: at(99)}
}

func describe(r *spanio.Request) Request {
	known := func(c phase.Count) *int64 {
		if !c.Known {
			return nil
		}
		return &c.Value
	}
	out := Request{
		Engine: r.Engine, Model: r.Model, Role: string(r.Role), Instance: r.Server.Name,
		RequestID: r.ID, TraceID: r.Key.Trace.String(), SpanID: r.Key.Span.String(),
		Start: r.Start.AsTime(), Duration: r.Duration().Seconds(), Unexplained: r.Unexplained().Seconds(),
		InputTokens: known(r.InputTokens), OutputTokens: known(r.OutputTokens),
		Error: r.Error, Note: r.Note, Phases: []Phase{}, source: r,
	}
	for _, p := range r.Phases {
		out.Phases = append(out.Phases, Phase{p.Kind.String(), p.Timing.String(), phase.Between(r.Start, p.Start).Seconds(), p.Duration().Seconds(), p.Ending.String()})
	}
	return out
}
