package engine

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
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

// Spans describes an engine's traces.
type Spans struct {
	// Scope is the instrumentation scope that no other engine uses, if it has one.
	// Spans in it are offered to this engine alone.
	Scope string
	// Classify says what a span is to the engine.
	Classify func(scope string, span ptrace.Span) Class
	// NewReader makes the reader of its spans.
	NewReader func(*Memory, Options) SpanReader
	// RoleOf is the role that a span says its server has, if it does; it may be nil.
	RoleOf func(span ptrace.Span) phase.Role
	// PairOf is what the request spans of two legs have in common, or empty; it is nil if the engine has no legs.
	PairOf func(span ptrace.Span) string
	// Redact removes users' text from any of its spans; nil if they hold none.
	Redact func(span ptrace.Span)
}

// SpanReader reads one engine's spans. It is called for several traces at once,
// so whatever it keeps outside its Notes needs a lock of its own.
type SpanReader interface {
	// Read fills in r from a request span. It returns nil if that was all,
	// else what will finish the job. It may not touch its Notes.
	Read(span ptrace.Span, r *phase.Request) Pending
}

// PartReader is a SpanReader whose phases come from other spans than the request's.
type PartReader interface {
	// Note remembers what matters of a Part or Detail span. The order of spans,
	// and repeats, must not change the outcome. It reports whether a Detail
	// span must stay although details are being dropped, and then gives it a
	// parent that stays. The trace's notes are locked.
	Note(span ptrace.Span, class Class) (keep bool)
}

// Pending is a request that depends on other spans. It holds no span.
type Pending interface {
	// Resolve adds the phases to r and reports true, if no span still to come
	// could change them or if last is set. Before that it may only fill in what
	// describes the request. The trace's notes are locked.
	Resolve(r *phase.Request, last bool) bool
}

// Options are the settings that readers heed.
type Options struct {
	// DropDetail says that Detail spans are being dropped.
	DropDetail bool
	// Recorded says that the spans come from files, so that any may be far from those that it needs.
	Recorded bool
}

// KeepIfFailed is Note's answer for a Detail span whose parent is being
// dropped. One that shows an error stays, as a root, so that it is no orphan.
func KeepIfFailed(span ptrace.Span, options Options) bool {
	if !options.DropDetail || !spanio.Failed(span) {
		return false
	}
	span.SetParentSpanID(pcommon.SpanID{})
	return true
}
