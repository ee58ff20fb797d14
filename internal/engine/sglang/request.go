package sglang

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// rankLag is how far a slice may outlast the request span and be cut to fit.
// A scheduler is another process, perhaps on another host, and can be a step behind.
const rankLag = 50 * time.Millisecond

// request is a root span that waits for its scheduler's slices.
type request struct {
	reader *reader
	key    spanio.Key
	old    bool // before v0.5.10
	// aborted and finished are what its finish reason says, if it has one.
	aborted, finished bool
}

func (p *request) Resolve(r *phase.Request, last bool) bool {
	s := p.reader.schedulers.Get(p.key)
	var t thread
	if s != nil {
		if noted := p.reader.threads.Get(p.key.With(s.id)); noted != nil {
			t = *noted
		}
	}
	if !last && (s == nil || s.rank != [2]int64{} || !t.complete(r.Role)) {
		return false
	}
	if s == nil {
		r.Skip(phase.SpansMissing)
		return true
	}

	p.addPhases(r, &t)
	p.showEnding(r, s, &t)
	r.Retractions = s.retractions
	if len(r.Phases) == 0 && !s.failed {
		r.Skip(phase.SpansMissing)
	}
	p.reader.threads.Delete(p.key.With(s.id))
	p.reader.schedulers.Delete(p.key)
	return true
}

func (t *thread) complete(role phase.Role) bool {
	switch role {
	case phase.RolePrefill:
		return t.has(bootstrap, waiting, forward, sending)
	case phase.RoleDecode:
		return t.has(bootstrap, decodeWaiting, decoding)
	default:
		return t.has(waiting, forward, decoding)
	}
}

func (p *request) addPhases(r *phase.Request, t *thread) {
	add := func(kind phase.Kind, timing phase.Timing, at phase.Interval) {
		if at.Start == 0 {
			return
		}
		// A client that leaves ends the request span, whatever the scheduler is doing.
		if at.End > r.End && (p.aborted || phase.Between(r.End, at.End) <= rankLag) {
			at.End = max(r.End, at.Start)
		}
		r.Add(kind, timing, at.Start, at.End)
	}

	if r.Role == phase.RoleDecode {
		add(phase.DecodeQueue, phase.Measured, t.slices[bootstrap])
		add(phase.DecodeQueue, phase.Measured, t.slices[decodeWaiting])
	} else {
		queue, prefill := t.slices[waiting], t.slices[forward]
		queueTiming, prefillTiming := phase.Measured, phase.Measured
		if p.old && t.has(chunk, forward) {
			prefill.Start = min(prefill.Start, t.slices[chunk].Start)
		}
		// Old versions count the queue as prefill, but note when the request was picked.
		if p.old && !t.has(waiting) {
			prefillTiming = phase.Estimated
			if prefill.Start <= t.picked && t.picked < prefill.End {
				queue, prefill.Start = phase.Interval{Start: prefill.Start, End: t.picked}, t.picked
				queueTiming, prefillTiming = phase.Derived, phase.Derived
			}
		}
		if handshake := t.slices[bootstrap]; t.has(bootstrap) && phase.Between(handshake.End, queue.Start).Abs() <= time.Microsecond { // Backends round times.
			queue.Start = handshake.Start
		} else {
			add(phase.Queue, phase.Measured, handshake)
		}
		add(phase.Queue, queueTiming, queue)
		add(phase.Prefill, prefillTiming, prefill)
		add(phase.KVTransfer, phase.Measured, t.slices[sending])
	}

	if t.has(decoding) {
		add(phase.Decode, phase.Measured, t.slices[decoding])
	} else {
		add(phase.Decode, phase.Measured, t.slices[decodeLoop])
	}
}

// showEnding marks the phase that a request was aborted or failed in.
func (p *request) showEnding(r *phase.Request, s *scheduler, t *thread) {
	ending := phase.Aborted
	if s.failed && s.reason != autoClosed {
		ending, r.Cause = phase.Failed, s.reason
	}
	end := min(s.End, r.End)
	kind, since, queued := t.queuedLast(r.Role)
	switch last := r.Last(); {
	case !s.failed && !p.aborted, p.finished && ending == phase.Aborted:
	case s.failed && !p.old && queued && (since != 0 || ending == phase.Aborted) && phase.Between(since, end) > phase.Jitter:
		// A slice is written when it ends, so the one that a request died in is missing.
		r.Add(kind, phase.Estimated, max(s.Start, since), end)
		r.EndIn(kind, ending)
	case last != nil && (phase.Between(last.End, end) <= phase.Jitter || last.Kind == phase.Decode):
		last.Ending = ending
	}
}

// queuedLast reports whether the latest slice ends in a queue, and when. With
// no slice at all that time is 0.
func (t *thread) queuedLast(role phase.Role) (kind phase.Kind, since pcommon.Timestamp, ok bool) {
	latest := intake
	for s := range numStages {
		if t.has(s) {
			latest = s
		}
	}
	if role == phase.RoleDecode {
		return phase.DecodeQueue, t.slices[latest].End, latest == intake || latest == transferred
	}
	return phase.Queue, t.slices[latest].End, latest == intake || latest == bootstrap
}
