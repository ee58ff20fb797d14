package triton_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/spanio"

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

func TestGolden(t *testing.T) { spantest.Golden(t, "triton/constructed.otlp.jsonl") }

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
	spans := testbed.Spans(testbed.Batches(t, "triton/constructed.otlp.jsonl")...)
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

func TestNotesSurviveARestart(t *testing.T) { spantest.NotesSurviveARestart(t, triton.Notes...) }

type row struct{ Case, Model, Outcome string }

// modelsOf gives the model of each request's phases.
func modelsOf(t *testing.T, spans []testbed.Span) map[spanio.Key]string {
	t.Helper()
	models := map[spanio.Key]string{}
	for key, phases := range spantest.PhasesOf(spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(spans...)).Finish()) {
		models[key] = phases[0].Attr(attr.Model)
	}
	return models
}

func TestSlowTokenizerIsNotTheLLMUnderAnyName(t *testing.T) {
	const capture = "triton/pipelines.otlp.jsonl"
	spans := testbed.Spans(testbed.Batches(t, capture)...)
	for _, s := range spans {
		if name := s.Attr("triton.model_name"); name == "pre" || name == "post" {
			s.Attributes().PutStr("triton.model_name", "step_"+name[1:])
		}
	}
	models := modelsOf(t, spans)
	for key, want := range spantest.RowsOf[row](t, capture) {
		assert.Equal(t, want.Model, models[key], want.Case)
	}
}

func TestTokenizerThatOutlastsAnUnstreamedLLMIsKnownByItsName(t *testing.T) {
	const capture = "triton/pipelines.otlp.jsonl"
	spans := testbed.Spans(testbed.Batches(t, capture)...)
	for _, s := range spans {
		if s.Name() == "pre" {
			s.Attributes().PutStr("triton.model_name", "Pre_Processing")
			queued := s.Events().At(1)
			queued.SetTimestamp(phase.After(queued.Timestamp(), -time.Minute))
		}
	}
	models := modelsOf(t, spans)
	for key, want := range spantest.RowsOf[row](t, capture) {
		assert.Equal(t, want.Model, models[key], want.Case)
	}
}

func TestLostSpansAreCountedAndGiveNoFalsePhase(t *testing.T) {
	pipelines := testbed.Spans(testbed.Batches(t, "triton/pipelines.otlp.jsonl")...)
	r := spantest.New(t, assemble.Settings{}).Send(spantest.Without(pipelines, func(s testbed.Span) bool { return s.Name() == "llm" }))
	assert.Len(t, spantest.PhasesOf(r.Finish()), 4, "two unstreamed, and two scripts that hide their calls")
	assert.EqualValues(t, 12, r.StatsOf("triton").Skips[phase.SpansMissing].Load())

	llm := testbed.Spans(testbed.Batches(t, "triton/single.otlp.jsonl")...)
	truth := spantest.RowsOf[row](t, "triton/single.otlp.jsonl")
	out := spantest.New(t, assemble.Settings{}).Send(spantest.Without(llm, func(s testbed.Span) bool { return s.Name() == "compute" })).Finish()
	for key := range spantest.PhasesOf(out) {
		assert.NotEqual(t, "llm", truth[key].Model, "its hand-off is no queue")
	}
}

func TestShowsTheEndingsThatCanBeToldAndNoOther(t *testing.T) {
	got := map[string]string{}
	for _, capture := range spantest.Captures(t, "triton") {
		truth := spantest.RowsOf[row](t, capture)
		r := spantest.New(t, assemble.Settings{}).Send(testbed.Batches(t, capture)...)
		out := r.Finish()
		for _, s := range out {
			ending, want := s.Attr(attr.ErrorType), truth[spanio.KeyOf(s.Span)]
			if ending == "" || spantest.IsPhase(s) {
				continue
			}
			assert.NotEqual(t, "success", want.Outcome, want.Case)
			got[cmp.Or(want.Case, "unreadable")] = ending
			if phases := spantest.PhasesOf(out)[spanio.KeyOf(s.Span)]; len(phases) > 0 {
				assert.True(t, strings.HasSuffix(spantest.Outline(phases), "!"+ending), want.Case)
			}
		}
		assert.Zero(t, r.StatsOf("triton").Skips[phase.SpansMissing].Load(), capture)
	}
	assert.Equal(t, map[string]string{
		"llm/grpc_stream/left_in_prefill": "aborted", "llm_blocking/grpc_stream/left_in_queue": "aborted", "cancelled_in_queue": "aborted",
		"batcher/infer/queue_full": "failed", "rejected_queue_full": "failed", "bad_request": "failed", "unreadable": "failed",
	}, got)
}
