package assemble

import (
	"time"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// held is a request whose span has left ahead of its phases.
type held struct {
	parent   spanio.Parent
	request  phase.Request
	pending  engine.Pending // nil once it has stopped waiting
	origin   *origin
	reader   int
	deadline time.Time
	// weight is the room that it takes; 1 for a usual request.
	weight int
	// claims counts the batches that brought its span and were not refused.
	claims int
}

func (h *held) key() spanio.Key { return spanio.Key{Trace: h.parent.TraceID, Span: h.parent.SpanID} }

// hold starts a request's wait. When too many wait, the oldest stops waiting
// early, which costs less than forgetting it.
func (a *Assembler) hold(h *held) {
	h.deadline = a.memory.Working.Now().Add(a.settings.Wait)
	h.weight += 1 + weightOf(len(h.parent.TraceState)+sizeOf(h.parent.Copied))
	a.waiters[h.key()] = h
	a.waiting.push(h, func(oldest *held) {
		if oldest.pending != nil {
			a.readers[oldest.reader].stats.Hurried.Add(1)
			a.settle(oldest, true)
		}
	})
}

func (a *Assembler) sweep(overdue func(*held) bool) {
	a.waiting.removeIf(func(h *held) bool { return h.pending == nil || a.settle(h, overdue(h)) })
}

func (a *Assembler) settle(h *held, last bool) bool {
	if !h.pending.Resolve(&h.request, last) {
		return false
	}
	h.pending = nil
	delete(a.waiters, h.key())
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
			delete(a.waiters, h.key())
			a.refused.Edit(h.key())
		}
	}
}
