// Package report turns a proxy's finished calls into spans and metrics.
package report

import (
	"crypto/rand"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/reply"
	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/proxy"
)

// Record is a call with its phases and the ids of its span.
type Record struct {
	reply.Placement
	call   *proxy.Call
	engine *engine.Engine
	// The ids are empty if the caller's trace is not sampled.
	traceID pcommon.TraceID
	spanID  pcommon.SpanID
}

// NewRecord places the phases of a call that e served. With traced unset, or a
// caller that asks for no sampling, the record is for metrics alone.
func NewRecord(call *proxy.Call, e *engine.Engine, server instance.ID, traced bool) *Record {
	if correct := e.Replies.Correct; correct != nil {
		correct(&call.Exchange)
	}
	r := &Record{Placement: reply.Place(&call.Exchange, e.Replies.Place), call: call, engine: e}
	r.Engine, r.Server = e.Name, server
	switch {
	case !traced, call.Caller.IsValid() && !call.Caller.IsSampled():
		return r
	case call.Caller.IsValid():
		r.traceID = pcommon.TraceID(call.Caller.TraceID())
	default:
		rand.Read(r.traceID[:])
	}
	rand.Read(r.spanID[:])
	return r
}

// Sampled reports whether the record should become a span.
func (r *Record) Sampled() bool { return !r.traceID.IsEmpty() }
