package phase

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// Total is the time that one request spent in one kind of phase.
type Total struct {
	Duration time.Duration
	// Timing is the weakest of the phases' timings.
	Timing Timing
	// End is where the last of the phases ends.
	End     pcommon.Timestamp
	Present bool
	// CutShort says that the request failed or was aborted in one of the phases.
	CutShort bool
}

// SortByStart puts phases in the order that Totals and Covered need.
func SortByStart(phases []Phase) {
	slices.SortStableFunc(phases, func(a, b Phase) int { return cmp.Compare(a.Start, b.Start) })
}

// Totals adds up phases by kind, and both queues as Queue. Time in which several sequences of the request
// were in the same phase counts once.
func Totals(sorted []Phase) (totals [NumKinds]Total) {
	for _, p := range sorted {
		t := &totals[p.Kind]
		if p.Kind == DecodeQueue {
			t = &totals[Queue]
		}
		t.Duration += beyond(&t.End, p.Interval)
		t.Timing, t.Present = max(t.Timing, p.Timing), true
		t.CutShort = t.CutShort || p.Ending != Completed
	}
	return totals
}

// Covered is the time that lies in any phase.
func Covered(sorted []Phase) (covered time.Duration) {
	var reached pcommon.Timestamp
	for _, p := range sorted {
		covered += beyond(&reached, p.Interval)
	}
	return covered
}

// beyond is the part of an interval past reached, which it moves on.
func beyond(reached *pcommon.Timestamp, at Interval) time.Duration {
	from := max(*reached, at.Start)
	*reached = max(from, at.End)
	return Between(from, *reached)
}
