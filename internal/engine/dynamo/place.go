package dynamo

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
)

// noticeable is more than the frontend takes between two steps of a request, if it does not wait.
const noticeable = 20 * time.Millisecond

// attempt is one try at serving a request. Dynamo makes another when it
// migrates the request from a worker that failed.
type attempt struct {
	// prefill is nil unless the prefill had a worker of its own.
	prefill *hop
	// stream is the hop that gives the client's tokens; nil if the attempt ended before it.
	stream *hop
}

// attemptsOf groups hops that are sorted by their start.
func attemptsOf(hops []hop) (attempts []attempt) {
	for i := range hops {
		h, last := &hops[i], new(attempt)
		if n := len(attempts); n > 0 {
			last = &attempts[n-1]
		}
		switch {
		case h.Role == phase.RolePrefill && last.prefill != nil && h.Start < last.end():
			last.prefill.extend(h)
		case h.Role == phase.RolePrefill:
			attempts = append(attempts, attempt{prefill: h})
		case last.prefill != nil && last.stream == nil:
			last.stream = h
		case last.stream != nil && h.Start < last.stream.End && h.Attempt == last.stream.Attempt:
			last.stream.extend(h)
		default:
			attempts = append(attempts, attempt{stream: h})
		}
	}
	return attempts
}

// extend takes in a hop that ran beside this one, for another prompt of the request.
func (h *hop) extend(other *hop) {
	h.End, h.Ending = max(h.End, other.End), max(h.Ending, other.Ending)
	if h.Worker != other.Worker {
		h.Worker = ""
	}
}

func (a *attempt) start() pcommon.Timestamp {
	if a.prefill != nil {
		return a.prefill.Start
	}
	return a.stream.Start
}

func (a *attempt) end() pcommon.Timestamp {
	if a.stream != nil {
		return a.stream.End
	}
	return a.prefill.End
}

// returnsToken reports whether the decode worker was called after the prefill,
// to fetch its cache. SGLang's is called at once, and the prefill worker pushes it.
func (a *attempt) returnsToken() bool {
	return a.prefill != nil && a.stream != nil && phase.Between(a.prefill.Start, a.stream.Start) > a.prefill.Duration()/2
}

// backend is one that hands a request over as this attempt shows; empty if it had no hand-over.
func (a *attempt) backend() Backend {
	switch {
	case a.prefill == nil || a.stream == nil:
		return ""
	case a.returnsToken():
		return "vllm"
	default:
		return "sglang"
	}
}

// place adds the phases of a request whose first token came at first, which may be zero.
func place(r *phase.Request, attempts []attempt, first pcommon.Timestamp) {
	if first > r.Start {
		r.ToFirstToken = phase.Between(r.Start, min(first, r.End))
	}
	reached := r.Start
	for i := range attempts {
		a := &attempts[i]
		add(r, phase.Queue, phase.Measured, reached, a.start())
		reached = max(reached, a.end())
		tokenLater := first > a.end() && i < len(attempts)-1
		switch {
		case a.stream == nil:
			a.placeAlone(r)
		case tokenLater || first == 0 && r.OutputTokens == phase.CountOf(0) && r.Ending != phase.Completed:
			a.placeWait(r, a.stream.End)
			endLast(r, a.stream)
		case first < a.start():
			// Nothing marks the end of the prefill: this is a retry, or the first token is unknown.
			add(r, phase.Inference, phase.Estimated, a.placePrefill(r, a.stream.End), a.stream.End)
			endLast(r, a.stream)
		default:
			first = min(first, a.stream.End)
			a.placeWait(r, first)
			if r.OutputTokens != phase.CountOf(1) || a.stream.Ending != phase.Completed {
				add(r, phase.Decode, phase.Derived, first, a.stream.End)
				r.EndIn(phase.Decode, a.stream.Ending)
			}
		}
	}
	// A worker's history has no place for a request that moved.
	r.Worker = ""
	if a := attempts[0]; len(attempts) == 1 && a.stream != nil {
		r.Worker = a.stream.Worker
		if a.stream.Role == phase.RoleUnified {
			r.Role = phase.RoleUnified
		}
	}
}

// placeAlone places a hop that has no stream after it: a prefill that went no
// further, or the one call of a request that generates nothing, as for embeddings.
func (a *attempt) placeAlone(r *phase.Request) {
	kind := phase.Prefill
	if r.Ending == phase.Completed && a.prefill.Ending == phase.Completed {
		if r.OutputTokens.Value > 0 {
			r.Skip(phase.SpansMissing)
		} else {
			kind = phase.Inference
		}
	}
	add(r, kind, phase.Estimated, a.prefill.Start, a.prefill.End)
	endLast(r, a.prefill)
}

// placeWait places what lies between the dispatch and the first token, or the end if none came.
func (a *attempt) placeWait(r *phase.Request, until pcommon.Timestamp) {
	from, kind := a.placePrefill(r, until), phase.DecodeQueue
	switch {
	case a.prefill == nil:
		kind = phase.Prefill // The worker's own queue is in here too.
	case a.returnsToken():
		kind = phase.QueueOrTransfer
	}
	add(r, kind, phase.Estimated, from, until)
}

// placePrefill places the prefill worker's part, if any, and says where the streaming worker's begins.
func (a *attempt) placePrefill(r *phase.Request, until pcommon.Timestamp) pcommon.Timestamp {
	if a.prefill == nil {
		return a.stream.Start
	}
	prefilled := min(a.prefill.End, until)
	add(r, phase.Prefill, phase.Estimated, a.prefill.Start, prefilled)
	if a.prefill.End <= until {
		r.EndIn(phase.Prefill, a.prefill.Ending)
	}
	if phase.Between(prefilled, a.stream.Start) >= noticeable {
		add(r, phase.DecodeQueue, phase.Measured, prefilled, a.stream.Start) // in the router
	}
	return max(prefilled, a.stream.Start)
}

// endLast shows a hop's ending on the last phase, if the hop ended in it.
func endLast(r *phase.Request, h *hop) {
	if last := r.Last(); last != nil && last.End > h.Start {
		last.Ending = max(last.Ending, h.Ending)
	}
}

// add keeps a phase within the request span, which a handler and its hops can outlast.
func add(r *phase.Request, kind phase.Kind, timing phase.Timing, start, end pcommon.Timestamp) {
	if start, end = max(start, r.Start), min(end, r.End); start < end {
		r.Add(kind, timing, start, end)
	}
}
