package explain

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/whole"
)

const (
	// maxGroups keeps a new model name on every request from flooding the report.
	maxGroups = 1000
	// probeRole groups the requests that an engine made for itself.
	probeRole = "engine's own"
	bothLegs  = "both legs"
)

// Group is the requests of one engine, model and role.
type Group struct {
	Engine      string       `json:"engine"`
	Model       string       `json:"model,omitempty"`
	Role        string       `json:"role,omitempty"`
	Total       Figures      `json:"total"`
	Phases      []PhaseGroup `json:"phases"`
	Unexplained Figures      `json:"unexplained"`
	// TTFT and TPOT leave out legs that are in Pairs, and prefill legs.
	TTFT Figures `json:"ttft,omitzero"`
	TPOT Figures `json:"tpot,omitzero"`
}

// PhaseGroup is one phase of a group's requests.
type PhaseGroup struct {
	Phase string `json:"phase"`
	Figures
	// Estimated is how many of the count are estimates.
	Estimated int `json:"estimated"`
}

// Figures are percentiles by nearest rank, to seven digits.
type Figures struct {
	Count int     `json:"count"`
	P50   float64 `json:"p50"`
	P95   float64 `json:"p95"`
	P99   float64 `json:"p99"`
}

// sample holds seconds, in half the room of durations.
type sample []float32

func (s *sample) add(d time.Duration, known bool) {
	if known {
		*s = append(*s, float32(d.Seconds()))
	}
}

func (s sample) figures() Figures {
	n := len(s)
	if n == 0 {
		return Figures{}
	}
	slices.Sort(s)
	at := func(percent int) float64 {
		// By way of text, or 0.1 would become 0.10000000149.
		seconds, _ := strconv.ParseFloat(strconv.FormatFloat(float64(s[(n*percent+99)/100-1]), 'g', -1, 32), 64)
		return seconds
	}
	return Figures{Count: n, P50: at(50), P95: at(95), P99: at(99)}
}

type groupKey struct{ engine, model, role string }

type groups map[groupKey]*samples

type samples struct {
	total, unexplained, ttft, tpot sample
	phases                         [phase.NumKinds]sample
	estimated                      [phase.NumKinds]int
}

// add takes the request's TTFT and TPOT only if its tokens went to a client.
func (gs groups) add(r whole.Request, role string, toClient bool) {
	key := groupKey{r.Engine, r.Model, role}
	if r.Probe {
		key.role = probeRole
	}
	if gs[key] == nil && len(gs) >= maxGroups {
		key = groupKey{engine: "(others)"}
	}
	s := gs[key]
	if s == nil {
		s = new(samples)
		gs[key] = s
	}
	s.total.add(r.Duration(), true)
	s.unexplained.add(r.Unexplained(), len(r.AllPhases()) > 0)
	if toClient {
		s.ttft.add(r.TTFT())
		s.tpot.add(r.TPOT())
	}
	for kind, in := range r.Totals() {
		s.phases[kind].add(in.Duration, in.Present)
		if in.Timing == phase.Estimated {
			s.estimated[kind]++
		}
	}
}

func (gs groups) sorted() []Group {
	sorted := []Group{}
	for key, s := range gs {
		g := Group{
			Engine: key.engine, Model: key.model, Role: key.role, Phases: []PhaseGroup{},
			Total: s.total.figures(), Unexplained: s.unexplained.figures(), TTFT: s.ttft.figures(), TPOT: s.tpot.figures(),
		}
		for _, kind := range phase.InOrder {
			if len(s.phases[kind]) > 0 {
				g.Phases = append(g.Phases, PhaseGroup{kind.String(), s.phases[kind].figures(), s.estimated[kind]})
			}
		}
		sorted = append(sorted, g)
	}
	slices.SortFunc(sorted, func(a, b Group) int {
		return cmp.Or(cmp.Compare(a.Engine, b.Engine), cmp.Compare(a.Model, b.Model), cmp.Compare(b.Role, a.Role))
	})
	return sorted
}
