package assemble

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/attr"
	"github.com/phasetree/phasetree/internal/phase"
	"github.com/phasetree/phasetree/internal/testbed"
	"github.com/phasetree/phasetree/internal/workload"
)

const whole = "queue 40ms, prefill 100ms, decode 180ms"

// oneRequest is a request of ten tokens.
func oneRequest(engine string) []testbed.Span {
	return testbed.Spans(workload.Spec{Engine: engine, First: 1, Requests: 1, Tokens: 10}.Batches(100)...)
}

func TestImpossibleDurationsCostOnlyTheirPhase(t *testing.T) {
	const queue, prefill, decode, first, total = "time_in_queue", "time_in_model_prefill", "time_in_model_decode", "time_to_first_token", "e2e"
	const uptime = 864000.0
	for _, c := range []struct {
		name, engine string
		set          map[string]any // nil removes
		want         string
		skips        map[phase.Reason]int64
	}{
		{"sound", "vllm", nil, whole, nil},
		{"V0", "vllm", map[string]any{prefill: nil, decode: nil, "time_in_model_inference": nil}, "queue 40ms, prefill 101ms, decode 180ms", nil},
		{"never scheduled", "vllm", map[string]any{queue: -uptime, prefill: uptime, decode: 0.0}, "", map[phase.Reason]int64{phase.Invalid: 1, phase.TooLarge: 1}},
		{"NaN queue", "vllm", map[string]any{queue: math.NaN()}, "prefill 100ms, decode 180ms", map[phase.Reason]int64{phase.Invalid: 1}},
		{"infinite decode", "vllm", map[string]any{decode: math.Inf(1)}, "queue 40ms, prefill 100ms", map[phase.Reason]int64{phase.Invalid: 1}},
		{"decode overlaps prefill", "vllm", map[string]any{decode: 0.3}, "queue 40ms, prefill 100ms", map[phase.Reason]int64{phase.TooLarge: 1}},
		{"text for prefill", "vllm", map[string]any{prefill: "0.1"}, "queue ~40ms, decode 180ms", map[phase.Reason]int64{phase.Invalid: 1}},
		{"queue past first token", "vllm", map[string]any{queue: 0.1}, "prefill 100ms, decode 180ms", map[phase.Reason]int64{phase.TooLarge: 1}},
		{"epoch for decode", "vllm", map[string]any{decode: 1.8e18}, "queue 40ms, prefill 100ms", map[phase.Reason]int64{phase.TooLarge: 1}},
		{"no anchor but the end", "vllm", map[string]any{first: nil, total: nil}, whole, nil},
		{"no queue", "vllm", map[string]any{queue: nil}, "prefill 100ms, decode 180ms", map[phase.Reason]int64{phase.Missing: 1}},
		{"sound", "tensorrt_llm", nil, whole, nil},
		{"absent queue", "tensorrt_llm", map[string]any{queue: -1}, "prefill ~140ms, decode 180ms", map[phase.Reason]int64{phase.Missing: 1}},
		{"absent first token", "tensorrt_llm", map[string]any{first: -1}, "queue 40ms", map[phase.Reason]int64{phase.Missing: 2}},
		{"end past the span", "tensorrt_llm", map[string]any{total: 5.0}, "queue 40ms, prefill 100ms", map[phase.Reason]int64{phase.TooLarge: 1}},
		{"transfer with no events", "tensorrt_llm", map[string]any{"kv_cache_transfer_time": 0.02}, whole, nil},
	} {
		t.Run(c.engine+" "+c.name, func(t *testing.T) {
			span := oneRequest(c.engine)[0]
			for key, value := range c.set {
				if span.Attributes().Remove("gen_ai.latency." + key); value != nil {
					require.NoError(t, span.Attributes().PutEmpty("gen_ai.latency."+key).FromRaw(value))
				}
			}
			r := newRig(t, Settings{}).send(batchOf(span))
			assert.Equal(t, c.want, outline(r.finish()))
			for reason := range phase.NumReasons {
				assert.Equal(t, c.skips[reason], r.stats(c.engine).Skips[reason].Load(), reason.String())
			}
		})
	}
}

func TestWhatIsNotRecognisedOrIsMalformedPassesUntouched(t *testing.T) {
	for name, spoil := range map[string]func(ptrace.Span){
		"another product's span":            func(s ptrace.Span) { s.Attributes().Clear(); s.Attributes().PutStr(attr.Model, "gpt") },
		"another name and some of the keys": func(s ptrace.Span) { s.SetName("chat"); s.Attributes().Remove(attr.LatencyQueue) },
		"zero trace id":                     func(s ptrace.Span) { s.SetTraceID(pcommon.TraceID{}) },
		"zero span id":                      func(s ptrace.Span) { s.SetSpanID(pcommon.SpanID{}) },
		"its own parent":                    func(s ptrace.Span) { s.SetParentSpanID(s.SpanID()) },
		"ends before it starts":             func(s ptrace.Span) { s.SetEndTimestamp(s.StartTimestamp() - 1) },
		"never ends":                        func(s ptrace.Span) { s.SetEndTimestamp(math.MaxUint64) },
	} {
		span := oneRequest("vllm")[0]
		spoil(span.Span)
		assert.Equal(t, batchOf(span), batchOf(newRig(t, Settings{}).send(batchOf(span)).finish()...), name)
	}
}

func TestEnginesAreKnownWithoutTheirScope(t *testing.T) {
	for _, name := range []string{"vllm", "tensorrt_llm", "triton", "tgi"} {
		spans := oneRequest(name)
		spans[0].Scope.Scope().SetName("a relay")
		out := newRig(t, Settings{}).send(batchOf(spans...)).finish()
		assert.Equal(t, name, named(out, "decode_forward").Attr(attr.Engine))
	}
}

func TestVLLMIsKnownUnderAnotherName(t *testing.T) {
	span := oneRequest("vllm")[0]
	span.SetName("chat llama")
	assert.Equal(t, whole, outline(newRig(t, Settings{}).send(batchOf(span)).finish()))
}

func TestPhasesTakeModelRoleAndChosenAttributes(t *testing.T) {
	for _, name := range []string{"vllm", "tgi"} { // One leaves with its span, one later.
		spans := oneRequest(name)
		root := spans[len(spans)-1]
		root.Resource.Resource().Attributes().PutStr(attr.Model, "llama")
		root.Resource.Resource().Attributes().PutStr(attr.Role, "unified")
		root.Attributes().PutStr("tenant", "acme")
		root.TraceState().FromRaw("ot=th:8")
		root.SetFlags(0x101)
		out := newRig(t, Settings{CopyAttributes: []string{"tenant", "absent"}}).send(batchOf(spans...)).finish()
		requireSound(t, out)
		got := named(out, "decode_forward").Attributes().AsRaw()
		assert.Subset(t, got, map[string]any{attr.Model: "llama", attr.Role: "unified", "tenant": "acme"})
		assert.Len(t, got, 7)
	}
}

func TestSkippedEngineGetsNoPhasesAndStillLeaksNoText(t *testing.T) {
	for keep, leaks := range map[bool]int{false: 0, true: 12} {
		spans := oneRequest("tgi")
		spans[len(spans)-1].Events().AppendEmpty().SetName("Input: secret")
		r := newRig(t, Settings{SkipEngines: []string{"tgi"}, KeepContent: keep}).send(batchOf(spans...))
		assert.Len(t, r.finish(), len(spans))
		text, err := new(ptrace.JSONMarshaler).MarshalTraces(r.out[0])
		require.NoError(t, err)
		assert.Equal(t, leaks, strings.Count(string(text), "secret"))
	}
}

func TestTGIWithLostSpans(t *testing.T) {
	spans := oneRequest("tgi")
	handler := spans[len(spans)-1]
	between := func(from, to time.Duration) func(testbed.Span) bool {
		return func(s testbed.Span) bool {
			at := phase.Between(handler.StartTimestamp(), s.EndTimestamp())
			return (s.Name() == "infer" || s.Name() == "send_generation") && from <= at && at < to
		}
	}
	run := func(lost func(testbed.Span) bool) []testbed.Span {
		return newRig(t, Settings{}).send(without(spans, lost)).finish()
	}
	assert.Equal(t, "queue 40ms, inference 280ms", outline(run(between(0, 200*time.Millisecond))), "a later token must not pass for the first")
	tail := run(between(200*time.Millisecond, time.Hour))
	assert.Equal(t, whole, outline(tail))
	assert.Equal(t, "derived", named(tail, "decode_forward").Attr(attr.Timing))
}

func TestTritonNamedModels(t *testing.T) {
	spans := oneRequest("triton")
	named := newRig(t, Settings{TritonModels: []string{"llm"}}).send(batchOf(spans...))
	assert.Equal(t, "queue 40ms, prefill ~100ms, decode 180ms", outline(testbed.Spans(named.out...)), "known to be the LLM, it need not wait")
	assert.Empty(t, outline(newRig(t, Settings{TritonModels: []string{"other"}}).send(batchOf(spans...)).finish()))
}

func TestTritonStopsWaitingForAModelThatCallsNoOther(t *testing.T) {
	r := newRig(t, Settings{})
	leavesAtOnce := func(number int) bool {
		return outline(testbed.Spans(r.offer(workload.Spec{Engine: "triton", First: number, Requests: 1, Tokens: 3}.Batches(10)[0], true))) != ""
	}
	require.False(t, leavesAtOnce(1))
	r.send(workload.Spec{Engine: "triton", First: 100, Requests: 32, Tokens: 3}.Batches(512)...).pass(wait)
	require.True(t, leavesAtOnce(2))

	spans := testbed.Spans(workload.Spec{Engine: "triton", First: 3, Requests: 1, Tokens: 3}.Batches(10)...)
	callee := testbed.Spans(batchOf(spans[1]))[0]
	callee.SetParentSpanID(callee.SpanID())
	callee.SetSpanID(pcommon.SpanID{9})
	r.send(batchOf(append(spans, callee)...)).pass(wait)
	assert.False(t, leavesAtOnce(4), "it has now called another")
}

func TestTritonFindsAnLLMThatHandsOffInsideAnEnsemble(t *testing.T) {
	spans := testbed.Spans(testbed.Batches(t, "triton/pipelines-and-failures.otlp.jsonl")...)
	want := allPhases(newRig(t, Settings{}).send(batchOf(spans...)).finish())
	for _, model := range spans {
		if model.Name() == "tensorrt_llm" {
			compute := spans[slices.IndexFunc(spans, func(s testbed.Span) bool { return s.ParentSpanID() == model.SpanID() })]
			returned := phase.After(compute.StartTimestamp(), 100*time.Microsecond)
			compute.SetEndTimestamp(returned)
			model.SetEndTimestamp(returned)
			model.Events().At(2).SetTimestamp(returned)
		}
	}
	assert.Equal(t, want, allPhases(newRig(t, Settings{}).send(batchOf(spans...)).finish()))
}

func TestSGLangShowsAFailureOnlyOnThePhaseThatItEndedIn(t *testing.T) {
	run := func(reason string, missing ...string) string {
		spans := oneRequest("sglang")
		thread := named(spans, "Scheduler")
		thread.Status().SetCode(ptrace.StatusCodeError)
		thread.Attributes().PutStr("reason", reason)
		return outline(newRig(t, Settings{}).send(without(spans, func(s testbed.Span) bool { return slices.Contains(missing, s.Name()) })).finish())
	}
	assert.Equal(t, whole+" !failed", run("out of memory"))
	assert.Equal(t, whole, run("have unclosed span, auto closed"), "a request that finished was not aborted")
	assert.Equal(t, "queue 40ms", run("out of memory", "prefill_forward", "decode_forward"))
	assert.Equal(t, "queue ~320ms !failed", run("out of memory", "prefill_waiting", "prefill_forward", "decode_forward"))
}

func TestSGLangLegThatIsAbortedWhileQueued(t *testing.T) {
	spans := testbed.Spans(testbed.Batches(t, "sglang/pd-level1.otlp.jsonl")...)
	for _, s := range spans {
		if s.Attributes().Remove(attr.FinishReasons); s.Attr("tp_rank") != "" {
			s.Status().SetCode(ptrace.StatusCodeError)
			s.Attributes().PutStr("reason", "have unclosed span, auto closed")
		}
	}
	later := []string{"prefill_waiting", "prefill_forward", "prefill_transfer_kv_cache", "decode_waiting", "decode_forward"}
	out := newRig(t, Settings{}).send(without(spans, func(s testbed.Span) bool {
		return s.TraceID() != spans[0].TraceID() || slices.Contains(later, s.Name())
	})).finish()
	assert.Equal(t, "queue 15ms, queue ~198ms !aborted, queue 3ms, queue ~194ms !aborted", outline(out))
}

func TestSGLangHealthCheckIsMarked(t *testing.T) {
	for _, s := range newRig(t, Settings{}).send(testbed.Batches(t, "sglang/unified-no-overlap.otlp.jsonl")...).finish() {
		if s.Attr(attr.Engine) != "" {
			assert.Equal(t, strings.HasSuffix(s.TraceID().String(), "6d42"), s.Attr(attr.Probe) == "true", s.Name())
		}
	}
}

func TestTensorRTDecodeServerWithNoEventsHasNoPrefill(t *testing.T) {
	span := oneRequest("tensorrt_llm")[0]
	span.Resource.Resource().Attributes().PutStr(attr.Role, "decode")
	assert.Equal(t, whole, outline(newRig(t, Settings{}).send(batchOf(span)).finish()), "it says that nothing was transferred")
	span.Attributes().Remove("gen_ai.latency.kv_cache_transfer_time")
	assert.Equal(t, "queue ~40ms, decode 280ms", outline(newRig(t, Settings{}).send(batchOf(span)).finish()))
}
