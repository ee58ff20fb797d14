// Package whole describes a request as its client saw it, which on disaggregated
// servers is two requests: a prefill leg and a decode leg.
package whole

import (
	"cmp"
	"slices"
	"time"

	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// Request is a request on one server, or a decode leg with its prefill leg. The
// fields that it embeds are the decode leg's, and its methods cover both legs.
type Request struct {
	*spanio.Request
	// PrefillLeg is nil if there was none, or if it is not at hand.
	PrefillLeg *spanio.Request
}

// Legs gives the prefill leg, if any, and then the other.
func (r Request) Legs() []*spanio.Request {
	if r.PrefillLeg == nil {
		return []*spanio.Request{r.Request}
	}
	return []*spanio.Request{r.PrefillLeg, r.Request}
}

// Bounds runs from the first start to the last end.
func (r Request) Bounds() phase.Interval {
	if r.PrefillLeg == nil {
		return r.Interval
	}
	return phase.Interval{Start: min(r.Start, r.PrefillLeg.Start), End: max(r.End, r.PrefillLeg.End)}
}

// Duration is that of Bounds.
func (r Request) Duration() time.Duration { return r.Bounds().Duration() }

// TTFT runs to the decode leg's first token, since a router passes on no other.
func (r Request) TTFT() (time.Duration, bool) {
	ttft, ok := r.Request.TTFT()
	if !ok {
		return 0, false
	}
	return phase.Between(r.Bounds().Start, r.Start) + ttft, true
}

// AllPhases are the phases of both legs by their start, less a kv_wait that holds the prefill leg's.
func (r Request) AllPhases() []phase.Phase {
	if r.PrefillLeg == nil {
		return r.Phases
	}
	phases := append(make([]phase.Phase, 0, len(r.PrefillLeg.Phases)+len(r.Phases)), r.PrefillLeg.Phases...)
	for _, p := range r.Phases {
		if p.Kind != phase.KVWait || len(r.PrefillLeg.Phases) == 0 {
			phases = append(phases, p)
		}
	}
	phase.SortByStart(phases)
	return phases
}

// Totals adds up AllPhases by kind.
func (r Request) Totals() [phase.NumKinds]phase.Total { return phase.Totals(r.AllPhases()) }

// Unexplained is the time that lies in no phase of either leg.
func (r Request) Unexplained() time.Duration {
	if r.PrefillLeg == nil {
		return r.Request.Unexplained()
	}
	phases := append(r.AllPhases(), r.Phases...)
	phase.SortByStart(phases)
	return max(0, r.Duration()-phase.Covered(phases))
}

// AllCauses are the causes of both legs.
func (r Request) AllCauses() []phase.Cause {
	if r.PrefillLeg == nil {
		return r.Causes
	}
	return append(append([]phase.Cause(nil), r.PrefillLeg.Causes...), r.Causes...)
}

// Outcome is a value of phasetree.outcome: success, aborted, rejected or error.
func (r Request) Outcome() string {
	if r.PrefillLeg == nil {
		return cmp.Or(outcome(r.Request), metric.OutcomeSuccess)
	}
	unstated := metric.OutcomeSuccess
	// A decode leg that could not get its cache may say nothing but that it made no token.
	if r.OutputTokens == phase.CountOf(0) && len(r.Phases) == 0 {
		unstated = metric.OutcomeError
	}
	return cmp.Or(outcome(r.PrefillLeg), outcome(r.Request), unstated)
}

// refusals are the errors and reasons that say that a server had no room.
var refusals = []string{"429", "503", "queue full", "overload", "overloaded"}

// outcome is empty for a success.
func outcome(r *spanio.Request) string {
	switch {
	case r.Ending == phase.Aborted:
		return metric.OutcomeAborted
	case slices.Contains(refusals, r.Error), slices.Contains(refusals, r.Failure):
		return metric.OutcomeRejected
	case r.Ending == phase.Failed, r.Error != "":
		return metric.OutcomeError
	default:
		return ""
	}
}

// hadNoToken reports whether the request is known to have ended before its first token.
func (r Request) hadNoToken() bool {
	if r.OutputTokens.Known {
		return r.OutputTokens.Value == 0
	}
	last := r.Last()
	return last != nil && last.Ending != phase.Completed && last.Kind != phase.Decode && last.Kind != phase.Inference
}
