package assemble

import (
	"slices"
	"time"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/phase"
	"github.com/phasetree/phasetree/internal/spanwriter"
)

// held is a request whose span has left ahead of its phases.
type held struct {
	parent   spanwriter.Parent
	request  phase.Request
	pending  engine.Pending // nil once it has stopped waiting
	origin   *origin
	reader   int
	deadline time.Time
	// weight is the room that it takes beyond that of a usual request.
	weight int
	// claims counts the batches that brought its span and were not refused.
	claims int
}

func (h *held) key() engine.Key { return engine.Key{Trace: h.parent.TraceID, Span: h.parent.SpanID} }

// waitingRoom holds requests in the order that they came.
type waitingRoom struct {
	byKey map[engine.Key]*held
	queue []*held
	size  int
}

// hold starts a request's wait. When the room is full the oldest stops waiting
// early, which costs less than forgetting it.
func (a *Assembler) hold(h *held) {
	w := &a.waiting
	h.deadline = a.memory.Working.Now().Add(a.settings.Wait)
	h.weight += weightOf(len(h.parent.TraceState) + sizeOf(h.parent.Copied))
	w.byKey[h.key()] = h
	w.queue = append(w.queue, h)
	w.size += 1 + h.weight
	for w.size > a.limits.Waiting && len(w.queue) > 1 {
		oldest := w.queue[0]
		w.queue[0], w.queue = nil, w.queue[1:]
		w.size -= 1 + oldest.weight
		if oldest.pending != nil {
			a.readers[oldest.reader].stats.Hurried.Add(1)
			a.settle(oldest, true)
		}
	}
}

func (a *Assembler) sweep(overdue func(*held) bool) {
	w := &a.waiting
	w.queue = slices.DeleteFunc(w.queue, func(h *held) bool {
		gone := h.pending == nil || a.settle(h, overdue(h))
		if gone {
			w.size -= 1 + h.weight
		}
		return gone
	})
}

func (a *Assembler) settle(h *held, last bool) bool {
	if !h.pending.Resolve(&h.request, last) {
		return false
	}
	h.pending = nil
	delete(a.waiting.byKey, h.key())
	*a.memory.Settled.Edit(h.key()) = h.request
	a.post(h)
	return true
}

// withdraw ends the wait of requests whose span was refused. Their notes stay
// for when it comes again.
func (a *Assembler) withdraw(claimed []*held) {
	a.memory.Lock()
	defer a.memory.Unlock()
	for _, h := range claimed {
		if h.claims--; h.claims == 0 && h.pending != nil {
			h.pending = nil
			delete(a.waiting.byKey, h.key())
			a.refused.Edit(h.key())
		}
	}
}
