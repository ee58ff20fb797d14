package engine

import (
	"sync"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/phase"
	"github.com/phasetree/phasetree/internal/recall"
)

// Class says what a span is to an engine.
type Class uint8

// The classes.
const (
	Foreign Class = iota // not this engine's
	Request              // the span that phases hang under
	Part                 // any other span of the engine's
	Detail               // a per-rank, per-token or per-batch span, which a user may drop
)

// SpanReader reads one engine's spans.
type SpanReader interface {
	// Classify looks at nothing but its arguments.
	Classify(scope string, span ptrace.Span) Class
	// Read fills in r from a request span. It returns nil if that was all,
	// else what will finish the job. The memory is not locked.
	Read(server string, span ptrace.Span, r *phase.Request) Pending
}

// PartReader is a SpanReader whose phases come from other spans than the request's.
type PartReader interface {
	// Note remembers what matters of a Part or Detail span. The order of spans,
	// and repeats, must not change the outcome. It reports whether a Detail
	// span must stay although details are being dropped, and then gives it a
	// parent that stays. The memory is locked.
	Note(span ptrace.Span, class Class) (keep bool)
}

// Redactor is a SpanReader whose spans can hold a user's text.
type Redactor interface {
	// Redact removes that text from any span of the engine's.
	Redact(span ptrace.Span)
}

// Pending is a request that depends on other spans. It holds no span.
type Pending interface {
	// Resolve adds the phases to r and reports true, if no span still to come
	// could change them or if last is set. Before that it may only fill in what
	// describes the request. The memory is locked.
	Resolve(r *phase.Request, last bool) bool
}

// Options are the settings that readers heed.
type Options struct {
	// DropDetail says that Detail spans are being dropped.
	DropDetail bool
	// TritonModels names Triton's LLM models; empty to guess.
	TritonModels []string
}

// Key identifies a span.
type Key struct {
	Trace pcommon.TraceID
	Span  pcommon.SpanID
}

// KeyOf is the key of a span.
func KeyOf(span ptrace.Span) Key { return Key{span.TraceID(), span.SpanID()} }

// ParentKey is the key of a span's parent.
func ParentKey(span ptrace.Span) Key { return Key{span.TraceID(), span.ParentSpanID()} }

// With is the key of another span in the same trace.
func (k Key) With(span pcommon.SpanID) Key { return Key{k.Trace, span} }

// IntervalOf is the time that a span covers.
func IntervalOf(span ptrace.Span) phase.Interval {
	return phase.Interval{Start: span.StartTimestamp(), End: span.EndTimestamp()}
}

// Timed reports whether a span's times are possible, and safe to subtract.
func Timed(span ptrace.Span) bool {
	return span.StartTimestamp() != 0 && span.StartTimestamp() <= span.EndTimestamp() && span.EndTimestamp() < 1<<62
}

// KeepIfFailed is Note's answer for a Detail span whose parent is being
// dropped. One that shows an error stays, as a root, so that it is no orphan.
func KeepIfFailed(span ptrace.Span, options Options) bool {
	if !options.DropDetail || !Failed(span) {
		return false
	}
	span.SetParentSpanID(pcommon.SpanID{})
	return true
}

// Failed reports whether a span has the error status.
func Failed(span ptrace.Span) bool { return span.Status().Code() == ptrace.StatusCodeError }

// Memory is what readers keep from one batch to the next. Its two budgets keep
// finished requests from pushing out one that is still running.
type Memory struct {
	sync.Mutex
	// Working holds what running requests need. Losing an entry loses phases.
	Working *recall.Budget
	// Recent holds what only a retry or a straggler would ask for.
	Recent *recall.Budget
	// Settled holds the outcome of each request that was pending.
	Settled *recall.Table[Key, phase.Request]
}

// NewMemory makes a memory from its two budgets.
func NewMemory(working, recent *recall.Budget) *Memory {
	return &Memory{Working: working, Recent: recent, Settled: recall.NewTable[Key, phase.Request](recent, "")}
}

// IsSettled reports whether a request, during which something happened at the
// given time, already has its phases. The time tells a straggler from a replay
// that reuses the ids.
func (m *Memory) IsSettled(request Key, at pcommon.Timestamp) bool {
	r := m.Settled.Get(request)
	return r != nil && r.Start <= at && at <= r.End
}
