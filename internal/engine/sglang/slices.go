package sglang

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// stage is a kind of slice that matters to a phase.
type stage uint8

const (
	intake stage = iota // ends as the request enters its first queue
	bootstrap
	waiting
	chunk
	forward
	sending
	transferred // on a decode server; it covers the other leg's work, and is no phase
	decodeWaiting
	decoding
	decodeLoop
	numStages
)

func stageOf(name string) (stage, bool) {
	switch name {
	case "decode_loop":
		return decodeLoop, true
	case "request_process", "prefill_prepare", "decode_prepare":
		return intake, true
	case "prefill_bootstrap", "decode_bootstrap":
		return bootstrap, true
	case "prefill_waiting":
		return waiting, true
	case "chunked_prefill":
		return chunk, true
	case "prefill_forward":
		return forward, true
	case "prefill_transfer_kv_cache":
		return sending, true
	case "decode_waiting":
		return decodeWaiting, true
	case "decode_forward":
		return decoding, true
	case "decode_transferred":
		return transferred, true
	default:
		return 0, false
	}
}

// thread holds the slices directly below one thread span: the earliest of each
// stage, and for decode steps the time that they cover together.
type thread struct {
	slices [numStages]phase.Interval
	// picked is the first schedule event of the prefill.
	picked pcommon.Timestamp
}

func (t *thread) has(stages ...stage) bool {
	for _, s := range stages {
		if t.slices[s].Start == 0 {
			return false
		}
	}
	return true
}

func (rd *reader) noteSlice(span ptrace.Span) {
	s, ok := stageOf(span.Name())
	if !ok {
		return
	}
	// Only versions that have no decode_forward leave their steps unnumbered.
	if s == decodeLoop {
		if _, numbered := span.Attributes().Get("decode_ct"); numbered {
			return
		}
	}
	if s == forward || s == decoding {
		// Slices nested in this one were taken for a thread's own.
		rd.threads.Delete(spanio.KeyOf(span))
	}

	t, at := rd.threads.Edit(spanio.ParentKey(span)), spanio.IntervalOf(span)
	switch known := &t.slices[s]; {
	case known.Start == 0:
		*known = at
	case s == decodeLoop:
		*known = phase.Interval{Start: min(known.Start, at.Start), End: max(known.End, at.End)}
	case at.Start < known.Start:
		*known = at
	}
	if s == forward || s == chunk {
		for _, event := range span.Events().All() {
			if event.Name() == "schedule" && (t.picked == 0 || event.Timestamp() < t.picked) {
				t.picked = event.Timestamp()
			}
		}
	}
}
