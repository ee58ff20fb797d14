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

// Report ends the input.
func (e *Explainer) Report() *Report {
	e.assembler.Flush()
	e.gatherLate()
	e.gatherer.ReleaseUntil(e.now)
	e.trim()

	report := &Report{Spans: e.spans, Groups: []Group{}, Skips: map[string]int64{}, Slowest: []Request{}}
	for key, s := range e.groups {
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
	for _, r := range e.slowest {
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
