package spanio

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/phase"
)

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

// Failed reports whether a span has the error status.
func Failed(span ptrace.Span) bool { return span.Status().Code() == ptrace.StatusCodeError }

// maxText is the longest id, name or reason that is taken from a span. It
// bounds what is remembered and what is repeated on every phase.
const maxText = 512

// Text reads a short string. Anything else is empty, since a cut id or name
// would be a wrong one.
func Text(v pcommon.Value) string { return Short(v.Str()) }

// Short is s, or empty if s is too long to be a name.
func Short(s string) string {
	if len(s) > maxText {
		return ""
	}
	return s
}

// TextOf is Text for one attribute.
func TextOf(attrs pcommon.Map, key string) string {
	if v, ok := attrs.Get(key); ok {
		return Text(v)
	}
	return ""
}

// Count reads a number of tokens.
func Count(v pcommon.Value) phase.Count {
	if v.Type() != pcommon.ValueTypeInt {
		return phase.Count{}
	}
	return phase.CountOf(v.Int())
}
