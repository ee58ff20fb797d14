package triton_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/engine/triton"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

func TestPromises(t *testing.T) { spantest.Promises(t, spantest.Captures(t, "triton")...) }

func TestGolden(t *testing.T) { spantest.Golden(t, spantest.Captures(t, "triton")...) }

func TestPhasesAreThoseOfTheTruth(t *testing.T) {
	spantest.MatchTruth(t, spantest.Captures(t, "triton")...)
}

func TestNamedModels(t *testing.T) {
	spans := spantest.OneRequest("triton")
	named := spantest.New(t, assemble.Settings{Engines: all.Options{Triton: triton.Options{LLMModels: []string{"llm"}}}}).Send(spantest.BatchOf(spans...))
	assert.Equal(t, "queue 40ms, prefill ~100ms, decode 180ms", spantest.Outline(testbed.Spans(named.Out...)), "known to be the LLM, it need not wait")
	assert.Empty(t, spantest.Outline(spantest.New(t, assemble.Settings{Engines: all.Options{Triton: triton.Options{LLMModels: []string{"other"}}}}).Send(spantest.BatchOf(spans...)).Finish()))
}

func TestStopsWaitingForAModelThatCallsNoOther(t *testing.T) {
	r := spantest.New(t, assemble.Settings{})
	leavesAtOnce := func(number int) bool {
		return spantest.Outline(testbed.Spans(r.Offer(workload.Spec{Engine: "triton", First: number, Requests: 1, Tokens: 3}.Batches(10)[0], true))) != ""
	}
	require.False(t, leavesAtOnce(1))
	r.Send(workload.Spec{Engine: "triton", First: 100, Requests: 32, Tokens: 3}.Batches(512)...).Pass(spantest.Wait)
	require.True(t, leavesAtOnce(2))

	spans := testbed.Spans(workload.Spec{Engine: "triton", First: 3, Requests: 1, Tokens: 3}.Batches(10)...)
	callee := testbed.Spans(spantest.BatchOf(spans[1]))[0]
	callee.SetParentSpanID(callee.SpanID())
	callee.SetSpanID(pcommon.SpanID{9})
	r.Send(spantest.BatchOf(append(spans, callee)...)).Pass(spantest.Wait)
	assert.False(t, leavesAtOnce(4), "it has now called another")
}

func TestFindsAnLLMThatHandsOffInsideAnEnsemble(t *testing.T) {
	spans := testbed.Spans(testbed.Batches(t, "triton/pipelines-and-failures.otlp.jsonl")...)
	want := spantest.AllPhases(spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(spans...)).Finish())
	for _, model := range spans {
		if model.Name() == "tensorrt_llm" {
			compute := spans[slices.IndexFunc(spans, func(s testbed.Span) bool { return s.ParentSpanID() == model.SpanID() })]
			returned := phase.After(compute.StartTimestamp(), 100*time.Microsecond)
			compute.SetEndTimestamp(returned)
			model.SetEndTimestamp(returned)
			model.Events().At(2).SetTimestamp(returned)
		}
	}
	assert.Equal(t, want, spantest.AllPhases(spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(spans...)).Finish()))
}
