package report

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/trace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// OTLP's flag bits for a span whose parent is known to be remote.
const remoteParent = 0x300

// Traces writes the spans of sampled records.
func Traces(records []*Record) ptrace.Traces {
	traces := ptrace.NewTraces()
	var spans ptrace.SpanSlice
	for i, r := range records {
		if i == 0 || r.engine != records[i-1].engine {
			resource := traces.ResourceSpans().AppendEmpty()
			describe(resource.Resource(), r.Engine, r.Server.Name)
			resource.Resource().Attributes().PutBool(attr.Proxied, true)
			spans = spanio.NewScope(resource)
		}
		r.write(spans)
	}
	return traces
}

func describe(resource pcommon.Resource, engine, instance string) {
	attrs := resource.Attributes()
	attrs.PutStr(attr.ServiceName, engine)
	attrs.PutStr(attr.ServiceInstanceID, instance)
	attrs.PutStr(attr.Instance, instance)
}

func (r *Record) write(spans ptrace.SpanSlice) {
	call, body := r.call, &r.call.Body
	span := spans.AppendEmpty()
	span.SetTraceID(r.traceID)
	span.SetSpanID(r.spanID)
	span.SetKind(ptrace.SpanKindServer)
	span.SetFlags(uint32(trace.FlagsSampled))
	if caller := call.Caller; caller.IsValid() {
		span.SetParentSpanID(pcommon.SpanID(caller.SpanID()))
		span.SetFlags(uint32(caller.TraceFlags()) | remoteParent)
		span.TraceState().FromRaw(caller.TraceState().String())
	}

	attrs := span.Attributes()
	attrs.EnsureCapacity(18)
	attrs.PutStr(attr.Operation, call.Operation)
	attrs.PutStr(attr.Provider, r.Engine)
	attrs.PutStr(attr.HTTPMethod, "POST")
	attrs.PutStr(attr.HTTPRoute, call.Route)
	for _, header := range call.Headers {
		attrs.PutStr(attr.HTTPHeader+header.Name, header.Value)
	}
	if call.Status != 0 {
		attrs.PutInt(attr.HTTPStatus, int64(call.Status))
	}
	// Backends index span names, so only a model that the engine has may be in one.
	span.SetName(call.Operation)
	if body.Model != "" {
		span.SetName(call.Operation + " " + body.Model)
		attrs.PutStr(attr.ResponseModel, body.Model)
	}
	if body.ID != "" {
		attrs.PutStr(attr.ResponseID, body.ID)
	}
	if body.Streamed {
		attrs.PutBool(attr.Stream, true)
		if body.Began != 0 {
			attrs.PutDouble(attr.TimeToFirstChunk, phase.Between(call.Start, body.Began).Seconds())
		}
	}
	if len(body.FinishReasons) > 0 {
		reasons := attrs.PutEmptySlice(attr.FinishReasons)
		for _, reason := range body.FinishReasons {
			reasons.AppendEmpty().SetStr(reason)
		}
	}
	if r.Ending != phase.Completed {
		attrs.PutStr(attr.ErrorType, r.Outcome.Type)
		span.Status().SetCode(ptrace.StatusCodeError)
		span.Status().SetMessage(r.Outcome.Failure)
	}
	spanio.Complete(spans, span, &r.Request)
}
