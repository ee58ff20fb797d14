package vllm

import (
	"math"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/phase"
)

const (
	maxRuns     = 512
	maxEvidence = 16
	// slack is the error in placing one leg's times against another's.
	slack = 5 * time.Millisecond
	// harmless is the longest window that may pass for a transfer although it
	// lies before the first leg that we saw finish.
	harmless = 500 * time.Millisecond
)

// run is one request's time on a decode server.
type run struct {
	id       pcommon.SpanID
	window   phase.Interval // queued to scheduled
	finished pcommon.Timestamp
	prompt   int64
	step     time.Duration // of the engine
}

// transfers estimates the KV transfers of one decode server. vLLM does not time
// them: each lies inside its leg's queue window, along with any wait for a slot.
type transfers struct {
	runs ring[run]
	// evidence holds quiet legs only, or lasting saturation would teach that
	// queues are transfers.
	evidence ring[run]
}

type ring[T any] struct {
	items []T
	next  int
}

func (r *ring[T]) push(item T, limit int) {
	if len(r.items) < limit {
		r.items = append(r.items, item)
		return
	}
	r.items[r.next] = item
	r.next = (r.next + 1) % limit
}

func (t *transfers) watch(leg run) {
	for i := range t.runs.items {
		if t.runs.items[i].finished == leg.finished && t.runs.items[i].id == leg.id {
			return
		}
	}
	t.runs.push(leg, maxRuns)
}

// estimate gives the part of a leg's window that was transfer. Unless last is
// set, it declines while a leg that is still running could change the answer.
func (t *transfers) estimate(leg run, last bool) (transfer time.Duration, decided bool) {
	window := leg.window.Duration()
	others := t.around(leg)
	// A collector that starts while the server is saturated has missed the legs
	// that freed this one's slot, and must not take it for a quiet one.
	watched := others.watchedSince <= leg.window.Start
	forgot := len(t.runs.items) == maxRuns
	if others.lastFinish == 0 && (watched || !forgot && (window <= harmless || last && !others.overlapped)) {
		t.evidence.push(leg, maxEvidence)
		return window, true
	}

	usual, ok := t.usual(leg.prompt)
	switch {
	case !ok:
		return 0, last
	case window <= 2*usual:
		return min(usual, window), true
	case t.overtaken(leg):
		return window, true
	case phase.Between(others.lastFinish, leg.window.End) > 2*(usual+leg.step) && watched:
		// No slot came free shortly before it ran, so it was its cache that it waited for
		// last, since the legs ahead of it had gone.
		return max(usual, phase.Between(others.cleared, leg.window.End)), last
	default:
		return usual, last
	}
}

// neighbours is what the other legs did around one leg.
type neighbours struct {
	// lastFinish is the last time in its window that a slot came free; 0 for never.
	lastFinish pcommon.Timestamp
	// cleared is when the last leg that was queued before it was scheduled.
	cleared      pcommon.Timestamp
	overlapped   bool // with any part of its life
	watchedSince pcommon.Timestamp
}

func (t *transfers) around(leg run) neighbours {
	n := neighbours{watchedSince: leg.finished, cleared: leg.window.Start}
	from, to := phase.After(leg.window.Start, -slack), phase.After(leg.window.End, slack)
	for i := range t.runs.items {
		if other := &t.runs.items[i]; other.id != leg.id {
			n.watchedSince = min(n.watchedSince, other.finished)
			if from <= other.finished && other.finished <= to {
				n.lastFinish = max(n.lastFinish, other.finished)
			}
			if other.window.Start < leg.window.Start && other.window.End < leg.window.End {
				n.cleared = max(n.cleared, other.window.End)
			}
			n.overlapped = n.overlapped || other.window.Start < leg.finished && from < other.finished
		}
	}
	return n
}

// usual is the transfer that the evidence gives a prompt. Each window is an
// upper bound, so the least is the best.
func (t *transfers) usual(prompt int64) (time.Duration, bool) {
	least := float64(math.MaxInt64 / 4)
	for _, quiet := range t.evidence.items {
		least = min(least, float64(quiet.window.Duration())*max(1, float64(prompt)/float64(max(quiet.prompt, 1))))
	}
	return time.Duration(least), len(t.evidence.items) > 0
}

// overtaken reports whether a leg that came well after this one went straight
// through. Slots were free then, so this one was waiting for its cache.
func (t *transfers) overtaken(leg run) bool {
	half := phase.After(leg.window.Start, leg.window.Duration()/2)
	for i := range t.runs.items {
		if other := &t.runs.items[i]; other.window.Start > half && other.window.End < leg.window.End {
			if usual, _ := t.usual(other.prompt); other.window.Duration() <= 2*usual {
				return true
			}
		}
	}
	return false
}
