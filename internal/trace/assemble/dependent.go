package assemble

import (
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/phase"
)

// dependent is a request span in a batch whose phases depend on more than itself.
type dependent struct {
	request
	span     ptrace.Span
	resource int
	// marked says that the span has passed an assembler before, or that its request has in another span.
	marked bool
}

// settle gives a request its phases in this batch, or lets its span go ahead.
func (b *Batch) settle(d *dependent) {
	a, s := b.assembler, b.assembler.shardOf(d.key.Trace)
	var complete bool
	s.locked(func() {
		known, outcome := b.known(s, d), a.memory.Settled.Get(d.key)
		switch {
		case known != nil && d.marked && known.state != refused:
			// Its span has come round again, and its phases will follow the first copy.
		case known != nil:
			b.goAhead(s, d, known)
		case d.marked:
			b.discardNotes(d, outcome)
		case outcome != nil && outcome.Interval == d.Interval:
			// A retry. Its notes are spent, and an estimate could come out differently.
			b.discardNotes(d, outcome)
			d.Request, complete = *a.memory.Settled.Edit(d.key), true
		case !a.isDeferred(&d.request, false) && a.resolve(&d.request, false):
			complete = true
		case a.held.Load() >= int64(a.limits.Waiting):
			// Its phases leave with its span, as they are. Nothing is dropped for lack of room.
			a.readers[d.reader].stats.WaitsCutShort.Add(1)
			complete = a.resolve(&d.request, true)
		default:
			b.goAhead(s, d, b.hold(d))
		}
	})
	if complete {
		b.write(d.reader, &b.resources[d.resource], d.span, &d.Request, 0)
	}
}

// known is the request as an earlier copy of its span left it, if that is still open.
func (b *Batch) known(s *shard, d *dependent) *request {
	if r := s.requests[d.key]; r != nil {
		return r
	}
	r := b.assembler.refused.Get(d.key)
	if r == nil || (*r).Interval != d.Interval {
		return nil
	}
	defer b.assembler.refused.Delete(d.key)
	return *r
}

// discardNotes clears away what has been noted again of a request that has its phases.
func (b *Batch) discardNotes(d *dependent, outcome *phase.Request) {
	if d.pending == nil {
		return
	}
	d.pending.Resolve(&d.Request, true)
	if outcome == nil {
		*b.assembler.memory.Settled.Edit(d.key) = d.Request
	}
}

// hold copies what the phases will need of the batch.
func (b *Batch) hold(d *dependent) *request {
	r, res := new(d.request), &b.resources[d.resource]
	if res.origin == (origin{}) {
		res.origin, res.originWeight = b.assembler.origins.of(res.spans)
	}
	r.weight, res.originWeight = res.originWeight, 0
	r.origin, r.parent = res.origin, b.parentOf(d.span)
	r.parent.MayLeaveFirst = b.assembler.readers[d.reader].parts != nil
	if r.pending != nil && b.assembler.fed.Load() && b.assembler.stores.Load() {
		r.span = encodeSpan(d.span)
	}
	r.weight += 1 + weightOf(len(r.parent.TraceState)+sizeOf(r.parent.Copied)+len(r.span))
	return r
}

// goAhead lets the request span leave before its phases.
func (b *Batch) goAhead(s *shard, d *dependent, r *request) {
	b.mark(d.reader, d.span, &r.Request)
	b.assembler.send(s, r)
	b.sent = append(b.sent, r)
}
