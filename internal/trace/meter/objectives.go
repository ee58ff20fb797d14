package meter

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/series"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// Objectives are the longest latencies that count as met. Zero means none.
type Objectives struct{ TTFT, TPOT time.Duration }

// latencies are what some spans of a request say that bears on the objectives.
type latencies struct {
	ttft, tpot time.Duration
	// gaveUp is when the request ended with no token, if it did.
	gaveUp pcommon.Timestamp
	// failed says that it was the server that ended it.
	failed bool
}

func (l *latencies) read(span ptrace.Span, m *spanio.Marks) {
	l.ttft, l.tpot = max(l.ttft, m.TTFT), max(l.tpot, m.TPOT)
	switch p := &m.Phase; {
	case p.Ending == phase.Completed:
	case !m.IsPhase:
		// Its phases may yet show a token, unless a note says why it has none.
		if _, noted := span.Attributes().Get(attr.Note); noted {
			l.gaveUp = p.End
		}
	case p.Kind != phase.Decode && p.Kind != phase.Inference:
		l.gaveUp, l.failed = p.End, p.Ending == phase.Failed
	}
}

// judge counts a request against each objective, once that can be told. One that
// got no token missed if the server failed it, or if it had already waited too long.
func (o Objectives) judge(r *recalled, l *latencies, in *series.Group) {
	if o.TTFT > 0 && !r.judgedTTFT {
		missed := l.failed || l.gaveUp != 0 && r.start != 0 && phase.Between(r.start, l.gaveUp) > o.TTFT
		if l.ttft > 0 || missed {
			r.judgedTTFT = true
			countObjective(in, "ttft", l.ttft > 0 && l.ttft <= o.TTFT)
		}
	}
	if o.TPOT > 0 && !r.judgedTPOT && l.tpot > 0 {
		r.judgedTPOT = true
		countObjective(in, "tpot", l.tpot <= o.TPOT)
	}
}

// countObjective starts both series at once, since rate() cannot see a counter's first value.
func countObjective(in *series.Group, objective string, met bool) {
	of := func(met string) *series.Series {
		return in.Series(requestsObjective, series.Labels{{Key: attr.Objective, Value: objective}, {Key: attr.Met, Value: met, Bool: true}})
	}
	counted, other := of("true"), of("false")
	if !met {
		counted = other
	}
	counted.Add(1)
}
