package spanio

import (
	"encoding/binary"
	"encoding/hex"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// Causes appends one span per cause to dst, each under its phase or else the request span.
func Causes(dst ptrace.SpanSlice, parent Parent, r *phase.Request) {
	for i := range r.Causes {
		c := &r.Causes[i]
		under := parentOfCause(parent.SpanID, r, c)
		// Past the numbers of the phases, which may have the same parent.
		id := childID(under, uint64(c.Kind)+128+binary.BigEndian.Uint64(c.Culprit.SpanID[:])<<8)
		span := parent.appendChild(dst, under, id, c.Kind.String(), c.Interval)
		attrs := span.Attributes()
		attrs.EnsureCapacity(10)
		attrs.PutStr(attr.Cause, c.Kind.String())
		attrs.PutDouble(attr.CauseSeconds, c.Lost.Seconds())
		attrs.PutStr(attr.Timing, c.Timing.String())
		attrs.PutStr(attr.CauseEngine, r.Engine)
		if !c.Outside {
			attrs.PutStr(attr.CausePhase, c.Phase())
			attrs.PutStr(attr.CauseRequest, parent.SpanID.String())
		}
		if c.Slots > 0 {
			attrs.PutInt(attr.CauseSlots, int64(c.Slots))
		}
		if c.Culprit.Known() {
			if c.Culprit.InputTokens > 0 {
				attrs.PutInt(attr.CulpritInputTokens, c.Culprit.InputTokens)
			}
			attrs.PutDouble(attr.CulpritSeconds, c.Culprit.Cost.Seconds())
			link := span.Links().AppendEmpty()
			link.SetTraceID(c.Culprit.TraceID)
			link.SetSpanID(c.Culprit.SpanID)
		}
		inherit(attrs, parent.Copied, r)
	}
}

func parentOfCause(request pcommon.SpanID, r *phase.Request, c *phase.Cause) pcommon.SpanID {
	var seen [phase.NumKinds]uint64
	for i := range r.Phases {
		p := &r.Phases[i]
		if c.Within(p) {
			return phaseID(request, p.Kind, seen[p.Kind])
		}
		seen[p.Kind]++
	}
	return request
}

// CauseOf reads a cause span, and gives the key of its request span.
func CauseOf(span ptrace.Span) (c phase.Cause, request Key, ok bool) {
	c.Interval, c.Outside, request = IntervalOf(span), true, ParentKey(span)
	for key, value := range span.Attributes().All() {
		switch key {
		case attr.Cause:
			c.Kind, ok = phase.ParseCause(value.Str())
		case attr.CauseSeconds:
			c.Lost = seconds(value)
		case attr.Timing:
			c.Timing = phase.ParseTiming(value.Str())
		case attr.CausePhase:
			c.In, _ = phase.ParseKind(value.Str())
			c.Outside = false
		case attr.CauseRequest:
			if id, err := hex.DecodeString(Text(value)); err == nil && len(id) == len(request.Span) {
				request.Span = pcommon.SpanID(id)
			}
		case attr.CauseSlots:
			c.Slots = int(value.Int())
		case attr.CulpritInputTokens:
			c.Culprit.InputTokens = value.Int()
		case attr.CulpritSeconds:
			c.Culprit.Cost = seconds(value)
		}
	}
	if span.Links().Len() > 0 {
		c.Culprit.TraceID, c.Culprit.SpanID = span.Links().At(0).TraceID(), span.Links().At(0).SpanID()
	}
	return c, request, ok
}

// seconds is 0 for what is no time. Some backends give a whole number back as an integer.
func seconds(v pcommon.Value) time.Duration {
	if s := v.Double() + float64(v.Int()); s > 0 && s < 1e9 {
		return time.Duration(s*float64(time.Second) + 0.5)
	}
	return 0
}
