package vllm

import (
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
)

const (
	maxRuns = 512
	// maxFinishes is larger, because it must reach back over a leg's whole decode.
	maxFinishes = 4096
)

// run is one request's time on a decode server.
type run struct {
	id       pcommon.SpanID
	window   phase.Interval // queued to scheduled
	finished pcommon.Timestamp
	prompt   int64
	step     time.Duration // of the engine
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

// history is the latest requests of one decode server.
type history struct {
	runs ring[run]
	// finishes are the times at which a slot came free, in order.
	finishes []pcommon.Timestamp
	forgot   bool // some of them
}

func (h *history) add(leg run) {
	at, known := slices.BinarySearch(h.finishes, leg.finished)
	if known && slices.ContainsFunc(h.runs.items, func(other run) bool { return other.id == leg.id }) {
		return
	}
	h.runs.push(leg, maxRuns)
	if h.finishes = slices.Insert(h.finishes, at, leg.finished); len(h.finishes) > maxFinishes {
		h.finishes, h.forgot = slices.Delete(h.finishes, 0, maxFinishes/8), true
	}
}

// watched reports whether we would know of a finish at a time.
func (h *history) watched(at pcommon.Timestamp) bool { return h.finishes[0] <= at }

// finishedWithin reports whether another request than leg finished in a stretch of time.
func (h *history) finishedWithin(from, to pcommon.Timestamp, leg *run) bool {
	i, _ := slices.BinarySearch(h.finishes, from)
	if i < len(h.finishes) && h.finishes[i] == leg.finished {
		i++
	}
	return i < len(h.finishes) && h.finishes[i] <= to
}

// alone reports whether no other request was on the server during a leg's life.
func (h *history) alone(leg *run) bool {
	return !slices.ContainsFunc(h.runs.items, func(other run) bool {
		return other.id != leg.id && other.window.Start < leg.finished && leg.window.Start < other.finished
	})
}

// cleared is when the last of the requests that were ahead of a leg was scheduled.
func (h *history) cleared(leg *run) pcommon.Timestamp {
	at := leg.window.Start
	for i := range h.runs.items {
		if other := &h.runs.items[i].window; other.Start < leg.window.Start && other.End < leg.window.End {
			at = max(at, other.End)
		}
	}
	return at
}
