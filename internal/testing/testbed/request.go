package testbed

import (
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
)

// VLLMRequest is a batch with the least that passes for a request of vLLM's.
// The arguments are its resource's attributes: key, value, key, value.
func VLLMRequest(resource ...string) ptrace.Traces {
	batch := ptrace.NewTraces()
	spans := batch.ResourceSpans().AppendEmpty()
	for i := 0; i < len(resource); i += 2 {
		spans.Resource().Attributes().PutStr(resource[i], resource[i+1])
	}
	scope := spans.ScopeSpans().AppendEmpty()
	scope.Scope().SetName("vllm.llm_engine")
	span := scope.Spans().AppendEmpty()
	span.SetName("llm_request")
	span.SetKind(ptrace.SpanKindServer)
	span.Attributes().PutStr(attr.EngineRequestID, "cmpl-1")
	for _, key := range []string{attr.LatencyE2E, attr.LatencyQueue, attr.LatencyTTFT} {
		span.Attributes().PutDouble(key, 0)
	}
	return batch
}
