package sglang

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

const (
	// maxPrefills is the most prefills and chunks that are kept of one thread.
	maxPrefills = 64
	// maxDecodeThreads is the most of one trace: its prompts times their ranks.
	maxDecodeThreads = 64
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
	transferred // a decode leg's wait for the prefill leg and its cache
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

// thread holds the slices directly below one span: the earliest of each stage,
// and for decode steps the time that they cover together. That span is a thread
// span, or a decode slice, under which a retracted request starts again.
type thread struct {
	Slices [numStages]phase.Interval
	// Picked is the first schedule event of the prefill.
	Picked pcommon.Timestamp
	// Prefills are the starts of all prefills and chunks, in order.
	Prefills []pcommon.Timestamp
	// Decode is the id of the decode slice.
	Decode pcommon.SpanID
	// Root is the request span, once the thread span has named it.
	Root pcommon.SpanID
	// Listed says that it is among its trace's decodeThreads.
	Listed bool
}

func (t *thread) has(s stage) bool { return t.Slices[s].Start != 0 }

// extent runs from the start of the first slice to the end of the last.
func (t *thread) extent() (all phase.Interval) {
	for _, at := range t.Slices {
		if at.Start != 0 && (all.Start == 0 || at.Start < all.Start) {
			all.Start = at.Start
		}
		all.End = max(all.End, at.End)
	}
	return all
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
	if s == forward {
		rd.threads.Delete(spanio.KeyOf(span)) // Its chunks were taken for a thread's own.
	}

	key := spanio.ParentKey(span)
	t := rd.threads.Edit(key)
	t.add(s, span)
	if name := span.Name(); !t.Listed && (name == "decode_prepare" || name == "decode_bootstrap" || s == transferred) {
		t.Listed = true
		if ids := rd.decodeThreads.Edit(traceKey(key)); len(*ids) < maxDecodeThreads {
			*ids = append(*ids, key.Span)
		}
	}
	if s == transferred {
		rd.shareWait(key.With(t.Root))
	}
}

func (t *thread) add(s stage, span ptrace.Span) {
	at := spanio.IntervalOf(span)
	switch known := &t.Slices[s]; {
	case known.Start != 0 && s == decodeLoop:
		*known = phase.Interval{Start: min(known.Start, at.Start), End: max(known.End, at.End)}
	case known.Start == 0 || at.Start < known.Start:
		*known = at
		if s == decoding {
			t.Decode = span.SpanID()
		}
	}
	if s != forward && s != chunk {
		return
	}
	if i, repeated := slices.BinarySearch(t.Prefills, at.Start); !repeated && i < maxPrefills {
		t.Prefills = slices.Insert(t.Prefills[:min(len(t.Prefills), maxPrefills-1)], i, at.Start)
	}
	for _, event := range span.Events().All() {
		if event.Name() == "schedule" && (t.Picked == 0 || event.Timestamp() < t.Picked) {
			t.Picked = event.Timestamp()
		}
	}
}

// traceKey is the key of a note on a whole trace.
func traceKey(of spanio.Key) spanio.Key { return spanio.Key{Trace: of.Trace} }

// forgetThread removes the notes on a thread and on all that is nested in it.
func (rd *reader) forgetThread(key spanio.Key) {
	for t := rd.threads.Get(key); t != nil; t = rd.threads.Get(key) {
		if ids := rd.decodeThreads.Get(traceKey(key)); t.Listed && ids != nil {
			*ids = slices.DeleteFunc(*ids, func(id pcommon.SpanID) bool { return id == key.Span })
			if len(*ids) == 0 {
				rd.decodeThreads.Delete(traceKey(key))
			}
		}
		rd.threads.Delete(key)
		key.Span = t.Decode
	}
}

// retractionsOf ends each retraction where the next prefill began. It reports
// whether all have an end.
func (rd *reader) retractionsOf(root spanio.Key, s *scheduler, t *thread) (retractions []phase.Interval, ended bool) {
	var prefills []pcommon.Timestamp
	// Without overlap scheduling, each retraction nests one level deeper.
	for range s.Retracted {
		if t = rd.threads.Get(root.With(t.Decode)); t == nil {
			break
		}
		prefills = append(prefills, t.Prefills...)
	}
	slices.Sort(prefills)

	ended = true
	for i, start := range s.Retracted {
		at := phase.Interval{Start: start, End: start}
		next, _ := slices.BinarySearch(prefills, start)
		if next < len(prefills) && (i+1 == len(s.Retracted) || prefills[next] < s.Retracted[i+1]) {
			at.End = prefills[next]
		} else {
			ended = false
		}
		retractions = append(retractions, at)
	}
	return retractions, ended
}
