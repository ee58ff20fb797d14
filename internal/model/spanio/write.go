// Package spanio is the form of a request on spans: it writes it and reads it
// back. Every source goes through it, so that all engines give the same tree.
package spanio

import (
	"encoding/binary"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// UnplacedNote is the note on a phase whose place is a guess.
const UnplacedNote = "its place in the wait is a guess"

// Parent is what a phase span takes from its request span.
type Parent struct {
	TraceID    pcommon.TraceID
	SpanID     pcommon.SpanID
	Flags      uint32
	TraceState string
	// Copied holds further attributes for each phase; nil for none.
	Copied *pcommon.Map
	// MayLeaveFirst says that the request span can leave before its TTFT and TPOT
	// are known. The last phase then repeats them, whichever came first this time.
	MayLeaveFirst bool
}

// ParentOf describes a request span.
func ParentOf(span ptrace.Span) Parent {
	return Parent{TraceID: span.TraceID(), SpanID: span.SpanID(), Flags: span.Flags(), TraceState: span.TraceState().AsRaw()}
}

// NewScope adds the scope that our spans belong in.
func NewScope(resource ptrace.ResourceSpans) ptrace.SpanSlice {
	scope := resource.ScopeSpans().AppendEmpty()
	scope.Scope().SetName(attr.Scope)
	return scope.Spans()
}

// Complete finishes a request span of our own making, whose ids are set, and
// appends its phases to dst.
func Complete(dst ptrace.SpanSlice, span ptrace.Span, r *phase.Request) {
	span.SetStartTimestamp(r.Start)
	span.SetEndTimestamp(r.End)
	Mark(span, r)
	Phases(dst, ParentOf(span), r)
}

// Mark gives a request span the standard attributes. What the span already
// says is never overwritten.
func Mark(span ptrace.Span, r *phase.Request) {
	attrs := span.Attributes()
	took := latenciesOf(r)
	// One exact growth at most, where appending would double the slice.
	attrs.EnsureCapacity(attrs.Len() + countTrue(true, r.ID != "", r.ReplyID != "", r.Model != "", r.Role != "", r.Worker != "", r.Note != "", r.Ending != phase.Completed, r.InputTokens.Known, r.OutputTokens.Known, r.CachedTokens.Known, took.ttft > 0, took.tpot > 0))
	putStr := func(key, value string) {
		if value != "" {
			if v, had := attrs.GetOrPutEmpty(key); !had {
				v.SetStr(value)
			}
		}
	}
	putCount := func(key string, count phase.Count) {
		if count.Known {
			if v, had := attrs.GetOrPutEmpty(key); !had {
				v.SetInt(count.Value)
			}
		}
	}
	putStr(attr.Engine, r.Engine)
	putStr(attr.RequestID, r.ID)
	putStr(attr.ResponseID, r.ReplyID)
	putStr(attr.Model, r.Model)
	putStr(attr.Role, string(r.Role))
	putStr(attr.Worker, r.Worker)
	putStr(attr.Note, r.Note)
	putStr(attr.ErrorType, r.Ending.String())
	putCount(attr.InputTokens, r.InputTokens)
	putCount(attr.OutputTokens, r.OutputTokens)
	putCount(attr.CachedTokens, r.CachedTokens)
	took.put(attrs)
	if r.Probe {
		attrs.PutBool(attr.Probe, true)
	}
}

// Phases appends one span per phase to dst.
func Phases(dst ptrace.SpanSlice, parent Parent, r *phase.Request) {
	var seen [phase.NumKinds]uint64
	for i := range r.Phases {
		p := &r.Phases[i]
		span := parent.appendChild(dst, parent.SpanID, phaseID(parent.SpanID, p.Kind, seen[p.Kind]), p.Kind.SpanName(), p.Interval)
		seen[p.Kind]++
		describe(span.Attributes(), parent.Copied, r, p)

		if parent.MayLeaveFirst && p == r.Last() {
			latenciesOf(r).put(span.Attributes())
		}
		if r.Partner != (phase.Link{}) {
			link := span.Links().AppendEmpty()
			link.SetTraceID(r.Partner.Trace)
			link.SetSpanID(r.Partner.Span)
		}
		if p.Unplaced {
			span.Attributes().PutStr(attr.Note, UnplacedNote)
		}
		if p.Ending != phase.Completed {
			span.Attributes().PutStr(attr.ErrorType, p.Ending.String())
			span.Status().SetCode(ptrace.StatusCodeError)
			span.Status().SetMessage(r.Failure)
		}
		if p.Kind == phase.Decode {
			writeRetractions(span, r.Retractions)
		}
	}
}

func (p *Parent) appendChild(dst ptrace.SpanSlice, under, id pcommon.SpanID, name string, at phase.Interval) ptrace.Span {
	span := dst.AppendEmpty()
	span.SetTraceID(p.TraceID)
	span.SetSpanID(id)
	span.SetParentSpanID(under)
	span.SetFlags(p.Flags)
	span.TraceState().FromRaw(p.TraceState)
	span.SetName(name)
	span.SetKind(ptrace.SpanKindInternal)
	span.SetStartTimestamp(at.Start)
	span.SetEndTimestamp(at.End)
	return span
}

func describe(attrs pcommon.Map, copied *pcommon.Map, r *phase.Request, p *phase.Phase) {
	// An exact size: these slices are most of what the processor allocates.
	size := 4 + countTrue(r.Model != "", r.Role != "", r.Worker != "")
	if copied != nil {
		size += copied.Len()
	}
	attrs.EnsureCapacity(size)

	attrs.PutStr(attr.Phase, p.Kind.String())
	attrs.PutStr(attr.Timing, p.Timing.String())
	attrs.PutDouble(attr.Share, float64(p.Duration())/float64(r.Duration()))
	attrs.PutStr(attr.Engine, r.Engine)
	if p.Sequence > 0 {
		attrs.PutInt(attr.Sequence, int64(p.Sequence))
	}
	inherit(attrs, copied, r)
}

// inherit adds what all our spans under a request repeat of it.
func inherit(attrs pcommon.Map, copied *pcommon.Map, r *phase.Request) {
	if r.Model != "" {
		attrs.PutStr(attr.Model, r.Model)
	}
	if r.Role != "" {
		attrs.PutStr(attr.Role, string(r.Role))
	}
	if r.Worker != "" {
		attrs.PutStr(attr.Worker, r.Worker)
	}
	if r.Probe {
		attrs.PutBool(attr.Probe, true)
	}
	if copied != nil {
		for key, value := range copied.All() {
			if v, had := attrs.GetOrPutEmpty(key); !had {
				value.CopyTo(v)
			}
		}
	}
}

func countTrue(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

// phaseID follows from the parent's id and the phase's place alone, so that
// retries and replicas agree. Stored traces depend on it: do not change it.
func phaseID(parent pcommon.SpanID, kind phase.Kind, nth uint64) pcommon.SpanID {
	return childID(parent, nth<<8+uint64(kind))
}

func childID(parent pcommon.SpanID, place uint64) pcommon.SpanID {
	// The SplitMix64 mixer, so that parents with neighbouring ids do not collide.
	x := binary.BigEndian.Uint64(parent[:]) + (place+1)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	var id pcommon.SpanID
	binary.BigEndian.PutUint64(id[:], max(x^x>>31, 1))
	return id
}
