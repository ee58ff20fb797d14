// Package phase describes a request and its phases as plain values. Engine
// packages fill them in; package spanio turns them into spans.
package phase

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// ShortWait is the longest wait of a decode leg that passes for a transfer with no
// more evidence. If part of it was queue, too little is misnamed to mislead.
const ShortWait = 120 * time.Millisecond

// Kind says what a request was doing.
type Kind uint8

// The kinds. The numbers go into span ids, so add new ones at the end.
const (
	Load Kind = iota
	Queue
	Prefill
	KVTransfer
	DecodeQueue // the queue of a decode leg
	Decode
	Inference
	QueueOrTransfer // a decode leg's wait, for a slot or for the link
	KVWait          // a decode leg's wait for the prefill leg and its cache
	NumKinds
)

var kinds = [NumKinds]struct{ label, span string }{
	Load:        {"load", "model_load"},
	Queue:       {"queue", "prefill_waiting"},
	Prefill:     {"prefill", "prefill_forward"},
	KVTransfer:  {"kv_transfer", "prefill_transfer_kv_cache"},
	DecodeQueue: {"queue", "decode_waiting"},
	Decode:      {"decode", "decode_forward"},
	Inference:   {"inference", "inference"},

	QueueOrTransfer: {"queue_or_transfer", "decode_waiting_or_transfer"},
	KVWait:          {"kv_wait", "decode_transferred"},
}

// InOrder lists the kinds in the order that a request passes them.
var InOrder = [NumKinds]Kind{Load, Queue, Prefill, KVWait, KVTransfer, QueueOrTransfer, DecodeQueue, Decode, Inference}

// String is the value of phasetree.phase.
func (k Kind) String() string { return kinds[k].label }

// SpanName is the name of the phase's span.
func (k Kind) SpanName() string { return kinds[k].span }

// ParseKind reads a value of phasetree.phase. Both queues give Queue.
func ParseKind(label string) (Kind, bool) {
	for k := range NumKinds {
		if kinds[k].label == label {
			return k, true
		}
	}
	return 0, false
}

// Timing says how far a phase's bounds can be trusted. Greater is weaker.
type Timing uint8

// The timings.
const (
	Measured  Timing = iota // the engine recorded both ends
	Derived                 // placed from the engine's durations
	Estimated               // holds other work, or is inferred
	NumTimings
)

var timings = [NumTimings]string{"measured", "derived", "estimated"}

// String is the value of phasetree.timing.
func (t Timing) String() string { return timings[t] }

// ParseTiming reads a value of phasetree.timing. An unknown one is Estimated.
func ParseTiming(label string) Timing {
	for t := range Estimated {
		if timings[t] == label {
			return t
		}
	}
	return Estimated
}

// Ending says whether a request came to grief in a phase.
type Ending uint8

// The endings.
const (
	Completed Ending = iota
	Aborted
	Failed
)

// String is the value of error.type.
func (e Ending) String() string { return [...]string{"", "aborted", "failed"}[e] }

// Interval is a stretch of wall-clock time.
type Interval struct{ Start, End pcommon.Timestamp }

// Duration is negative if the interval ends before it starts.
func (i Interval) Duration() time.Duration { return Between(i.Start, i.End) }

// Between is the time from one instant to another.
func Between(from, to pcommon.Timestamp) time.Duration { return time.Duration(to - from) }

// After moves an instant by d, which may be negative.
func After(t pcommon.Timestamp, d time.Duration) pcommon.Timestamp { return t + pcommon.Timestamp(d) }

// Phase is one stretch of a request.
type Phase struct {
	Interval
	Kind   Kind
	Timing Timing
	Ending Ending
	// Sequence tells apart the generations that one request runs side by side.
	Sequence uint8
	// Unplaced says that only its length is known: where it lies in a wait is a guess.
	Unplaced bool
}
