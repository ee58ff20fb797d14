package explain

import (
	"cmp"
	"slices"
	"time"

	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/whole"
)

// SLO is how the requests did against all objectives together, and against each.
type SLO struct {
	Tally
	// Goodput is the requests that met them, for each second of the input.
	Goodput    float64     `json:"goodput"`
	Objectives []Objective `json:"objectives"`
	Misses     []Miss      `json:"misses"`
}

// Tally counts results. Attainment is the share that met, of those that met or missed.
type Tally struct {
	Met        int     `json:"met"`
	Missed     int     `json:"missed"`
	Untold     int     `json:"untold"`
	Attainment float64 `json:"attainment"`
}

func (t *Tally) add(result whole.Result) {
	switch result {
	case whole.Met:
		t.Met++
	case whole.Missed:
		t.Missed++
	case whole.Untold:
		t.Untold++
	}
	t.Attainment = float64(t.Met) / float64(max(t.Met+t.Missed, 1))
}

// Objective is ttft or tpot.
type Objective struct {
	Objective string  `json:"objective"`
	Seconds   float64 `json:"seconds"`
	Tally
}

// Miss counts the requests that missed an objective in one way.
type Miss struct {
	// Objective is ttft or tpot, or the outcome of a request that failed or was refused.
	Objective string `json:"objective"`
	// Phase took most of the time, and Cause, if any, cost the most in it.
	Phase    string `json:"phase,omitempty"`
	Cause    string `json:"cause,omitempty"`
	Requests int    `json:"requests"`
	// InputTokens is their mean, which shows if their own prompts were to blame.
	InputTokens int64 `json:"input_tokens,omitempty"`
}

type missKey struct{ objective, phase, cause string }

type attainment struct {
	objectives      whole.Objectives
	all, ttft, tpot Tally
	misses          map[missKey]*missed
}

type missed struct {
	requests int
	input    mean
}

// mean is that of the known counts.
type mean struct{ sum, n float64 }

func (m *mean) add(c phase.Count) {
	m.sum, m.n = m.sum+float64(c.Value), m.n+float64(bit(c.Known))
}

func (m mean) value() int64 { return int64(m.sum/max(m.n, 1) + 0.5) }

func (a *attainment) add(r *Record) whole.Results {
	results := a.objectives.Judge(r.Request)
	a.all.add(results.All)
	a.ttft.add(results.TTFT)
	a.tpot.add(results.TPOT)
	if results.TTFT == whole.Missed {
		in := longestBeforeFirstToken(r)
		a.miss(r, missKey{ttft, cmp.Or(in, outsidePhases), costliest(r, in)})
	}
	if results.TPOT == whole.Missed {
		a.miss(r, missKey{tpot, phase.Decode.String(), costliest(r, phase.Decode.String())})
	}
	if outcome := r.Outcome(); results.All == whole.Missed && (outcome == metric.OutcomeError || outcome == metric.OutcomeRejected) {
		a.miss(r, missKey{objective: outcome})
	}
	return results
}

func (a *attainment) miss(r *Record, key missKey) {
	if a.misses == nil {
		a.misses = map[missKey]*missed{}
	}
	if a.misses[key] == nil {
		a.misses[key] = new(missed)
	}
	a.misses[key].requests++
	a.misses[key].input.add(r.InputTokens)
}

// longestBeforeFirstToken names a phase. It is empty if more of the time lay outside any.
func longestBeforeFirstToken(r *Record) (name string) {
	took, ok := r.TTFT()
	if !ok {
		took = r.Duration()
	}
	first := phase.After(r.Bounds().Start, took)
	var before []phase.Phase
	for _, p := range r.AllPhases() {
		if p.Start < first {
			p.End = min(p.End, first)
			before = append(before, p)
		}
	}
	longest := took - phase.Covered(before)
	for kind, in := range phase.Totals(before) {
		if in.Duration > longest {
			longest, name = in.Duration, phase.Kind(kind).String()
		}
	}
	return name
}

func costliest(r *Record, in string) (cause string) {
	var most time.Duration
	for _, c := range r.AllCauses() {
		if c.Phase() == in && c.Lost > most {
			most, cause = c.Lost, c.Kind.String()
		}
	}
	return cause
}

func (a *attainment) report(during time.Duration) *SLO {
	if a.objectives == (whole.Objectives{}) {
		return nil
	}
	slo := &SLO{Tally: a.all, Misses: []Miss{}}
	if during > 0 {
		slo.Goodput = float64(a.all.Met) / during.Seconds()
	}
	for _, o := range []Objective{{ttft, a.objectives.TTFT.Seconds(), a.ttft}, {tpot, a.objectives.TPOT.Seconds(), a.tpot}} {
		if o.Seconds > 0 {
			slo.Objectives = append(slo.Objectives, o)
		}
	}
	for key, m := range a.misses {
		slo.Misses = append(slo.Misses, Miss{key.objective, key.phase, key.cause, m.requests, m.input.value()})
	}
	slices.SortFunc(slo.Misses, func(a, b Miss) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(b.Objective, a.Objective), cmp.Compare(a.Phase, b.Phase), cmp.Compare(a.Cause, b.Cause))
	})
	return slo
}
