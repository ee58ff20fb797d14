package sglang

import (
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// maxWaits is the decode legs of many seconds. A prefill leg ends before its
// partner, so it asks for the partner's wait as soon as that is known.
const maxWaits = 16_384

// leg is one of the two requests that share a bootstrap_room.
type leg struct {
	room   string
	decode bool
}

// kvWait is a decode leg's wait for its cache.
type kvWait struct {
	phase.Interval
	// final says that no other rank will replace it.
	final bool
}

// shareWait tells the prefill leg, which may be in another trace, when a decode
// leg saw its cache. That takes three spans, which come in any order.
func (rd *reader) shareWait(root spanio.Key) {
	s := rd.schedulers.Get(root)
	if s == nil || s.Room == "" {
		return
	}
	if t := rd.threads.Get(root.With(s.ID)); t != nil && t.has(transferred) {
		rd.waits.Add(s.Room, kvWait{t.Slices[transferred], s.isFirstRank()})
	}
}

// cacheSeen is when a prefill leg's partner saw the cache, or 0. Settled says
// that waiting longer would not change the answer.
func (p *request) cacheSeen(t *thread, last bool) (seen pcommon.Timestamp, settled bool) {
	// The partner reserves its memory before the handshake ends, and has the cache
	// after the sending starts. Otherwise it is another's, or the clocks disagree.
	fits := func(wait phase.Interval) bool {
		reserved := t.Slices[sending].Start
		if t.has(bootstrap) {
			reserved = t.Slices[bootstrap].End
		}
		return phase.Between(reserved, wait.Start) <= rankLag && wait.End > t.Slices[sending].Start
	}
	if wait, ok := p.reader.waits.Peek(p.room); ok && fits(wait.Interval) {
		return wait.End, wait.final
	}
	if !last {
		return 0, false
	}
	// A partner that is still decoding has sent no room. It is one of this trace's
	// decode legs, if there are any, so the latest of them cannot be too early.
	for _, other := range p.decodeThreads() {
		if other.has(transferred) && fits(other.Slices[transferred]) {
			seen = max(seen, other.Slices[transferred].End)
		}
	}
	return seen, true
}

// addTransfer mends the end of the slice. The prefill server sees that the cache
// has gone only between its steps, a whole step late if it is busy.
func (p *request) addTransfer(r *phase.Request, slice phase.Interval, seen pcommon.Timestamp) {
	switch {
	case seen == 0: // Traces are sampled, so we cannot know that no step ran.
		p.add(r, phase.KVTransfer, phase.Estimated, slice)
	case seen < slice.End:
		p.add(r, phase.KVTransfer, phase.Derived, phase.Interval{Start: slice.Start, End: seen})
	default:
		p.add(r, phase.KVTransfer, phase.Measured, slice)
	}
}

type namedThread struct {
	*thread
	id pcommon.SpanID
}

// decodeThreads lists the threads of the decode legs in the request's trace.
func (p *request) decodeThreads() (threads []namedThread) {
	if ids := p.reader.decodeThreads.Get(traceKey(p.key)); ids != nil {
		for _, id := range *ids {
			if t := p.reader.threads.Get(p.key.With(id)); t != nil {
				threads = append(threads, namedThread{t, id})
			}
		}
	}
	return threads
}

// adoptThread finds the slices of a decode leg that was aborted before it had
// its cache. SGLang never sends the thread span that would tie them to it.
func (p *request) adoptThread(r *phase.Request) (s scheduler, t thread) {
	candidates := 0
	for _, other := range p.decodeThreads() {
		at := other.extent()
		if !other.Root.IsEmpty() || other.has(decoding) || at.Start < r.Start || phase.Between(r.End, at.End) > rankLag {
			continue
		}
		candidates++
		if candidates == 1 || at.Start < s.Start {
			s, t = scheduler{Interval: phase.Interval{Start: at.Start, End: r.End}, ID: other.id}, *other.thread
		}
	}
	// The others are of other ranks, or of other prompts, which need them still.
	p.borrowed = candidates > 1
	return s, t
}
