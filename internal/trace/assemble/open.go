package assemble

import (
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// open is a request span of this batch that depends on other spans.
type open struct {
	span             ptrace.Span
	reader, resource int
	request          phase.Request
	pending          engine.Pending
	// discard is set on a request that already has its phases. Only the notes
	// on its children need clearing away.
	discard bool
	settled bool
}

func (b *Batch) resolveOpen() {
	if len(b.open) == 0 {
		return
	}
	b.lock()
	for i := range b.open {
		b.resolve(&b.open[i])
	}
	b.unlock()
	for i := range b.open {
		if o := &b.open[i]; o.settled {
			b.write(o.reader, &b.resources[o.resource], o.span, &o.request, len(b.open))
		}
	}
}

// resolve settles a request, or leaves it waiting.
func (b *Batch) resolve(o *open) {
	a, key := b.assembler, spanio.KeyOf(o.span)
	h, outcome := a.waiters[key], a.memory.Settled.Get(key)
	switch {
	case h != nil && o.discard:
	case h != nil:
		b.mark(o.reader, o.span, &h.request)
		b.claim(h)
	case o.discard:
		if o.pending.Resolve(&o.request, true); outcome == nil {
			*a.memory.Settled.Edit(key) = o.request
		}
	case outcome != nil && outcome.Interval == o.request.Interval:
		// A retry. Its notes are spent, and an estimate would come out differently.
		a.memory.Settled.Edit(key) // A sender may go on for longer than an outcome is kept.
		scratch := o.request
		if o.request, o.settled = *outcome, true; a.readers[o.reader].parts != nil {
			o.pending.Resolve(&scratch, true)
		}
	case o.pending.Resolve(&o.request, false):
		*a.memory.Settled.Edit(key), o.settled = o.request, true
	default:
		b.mark(o.reader, o.span, &o.request)
		h = &held{parent: b.parentOf(o.span), request: o.request, pending: o.pending, reader: o.reader}
		h.origin, h.weight = a.origins.of(b.resources[o.resource].spans)
		b.claim(h)
		a.hold(h)
	}
}

func (b *Batch) claim(h *held) {
	h.claims++
	b.claimed = append(b.claimed, h)
	b.assembler.refused.Delete(h.key())
}
