package assemble_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

func TestImpossibleDurationsCostOnlyTheirPhase(t *testing.T) {
	const queue, prefill, decode, first, total = "time_in_queue", "time_in_model_prefill", "time_in_model_decode", "time_to_first_token", "e2e"
	const uptime = 864000.0
	for _, c := range []struct {
		name, engine string
		set          map[string]any // nil removes
		want         string
		skips        map[phase.Reason]int64
	}{
		{"sound", "vllm", nil, spantest.Whole, nil},
		{"V0", "vllm", map[string]any{prefill: nil, decode: nil, "time_in_model_inference": nil}, "queue 40ms, prefill 101ms, decode 180ms", nil},
		{"never scheduled", "vllm", map[string]any{queue: -uptime, prefill: uptime, decode: 0.0}, "", map[phase.Reason]int64{phase.Invalid: 1, phase.TooLarge: 1}},
		{"NaN queue", "vllm", map[string]any{queue: math.NaN()}, "prefill 100ms, decode 180ms", map[phase.Reason]int64{phase.Invalid: 1}},
		{"infinite decode", "vllm", map[string]any{decode: math.Inf(1)}, "queue 40ms, prefill 100ms", map[phase.Reason]int64{phase.Invalid: 1}},
		{"decode overlaps prefill", "vllm", map[string]any{decode: 0.3}, "queue 40ms, prefill 100ms", map[phase.Reason]int64{phase.TooLarge: 1}},
		{"text for prefill", "vllm", map[string]any{prefill: "0.1"}, "queue ~40ms, decode 180ms", map[phase.Reason]int64{phase.Invalid: 1}},
		{"queue past first token", "vllm", map[string]any{queue: 0.1}, "prefill 100ms, decode 180ms", map[phase.Reason]int64{phase.TooLarge: 1}},
		{"epoch for decode", "vllm", map[string]any{decode: 1.8e18}, "queue 40ms, prefill 100ms", map[phase.Reason]int64{phase.TooLarge: 1}},
		{"no anchor but the end", "vllm", map[string]any{first: nil, total: nil}, spantest.Whole, nil},
		{"no queue", "vllm", map[string]any{queue: nil}, "prefill 100ms, decode 180ms", map[phase.Reason]int64{phase.Missing: 1}},
		{"sound", "tensorrt_llm", nil, spantest.Whole, nil},
		{"absent queue", "tensorrt_llm", map[string]any{queue: -1}, "prefill ~140ms, decode 180ms", map[phase.Reason]int64{phase.Missing: 1}},
		{"absent first token", "tensorrt_llm", map[string]any{first: -1}, "queue 40ms", map[phase.Reason]int64{phase.Missing: 2}},
		{"end past the span", "tensorrt_llm", map[string]any{total: 5.0}, "queue 40ms, prefill 100ms", map[phase.Reason]int64{phase.TooLarge: 1}},
		{"transfer with no events", "tensorrt_llm", map[string]any{"kv_cache_transfer_time": 0.02}, spantest.Whole, nil},
	} {
		t.Run(c.engine+" "+c.name, func(t *testing.T) {
			span := spantest.OneRequest(c.engine)[0]
			for key, value := range c.set {
				if span.Attributes().Remove("gen_ai.latency." + key); value != nil {
					require.NoError(t, span.Attributes().PutEmpty("gen_ai.latency."+key).FromRaw(value))
				}
			}
			r := spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(span))
			assert.Equal(t, c.want, spantest.Outline(r.Finish()))
			for reason := range phase.NumReasons {
				assert.Equal(t, c.skips[reason], r.StatsOf(c.engine).Skips[reason].Load(), reason.String())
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
		span := spantest.OneRequest("vllm")[0]
		spoil(span.Span)
		assert.Equal(t, spantest.BatchOf(span), spantest.BatchOf(spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(span)).Finish()...), name)
	}
}

func TestEnginesAreKnownWithoutTheirScope(t *testing.T) {
	for _, name := range []string{"vllm", "tensorrt_llm", "triton", "tgi"} {
		spans := spantest.OneRequest(name)
		spans[0].Scope.Scope().SetName("a relay")
		out := spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(spans...)).Finish()
		assert.Equal(t, name, spantest.Named(out, "decode_forward").Attr(attr.Engine))
	}
}

func TestPhasesTakeModelRoleAndChosenAttributes(t *testing.T) {
	for _, name := range []string{"vllm", "tgi"} { // One leaves with its span, one later.
		spans := spantest.OneRequest(name)
		root := spans[len(spans)-1]
		root.Resource.Resource().Attributes().PutStr(attr.Model, "llama")
		root.Resource.Resource().Attributes().PutStr(attr.Role, "unified")
		root.Attributes().PutStr("tenant", "acme")
		root.TraceState().FromRaw("ot=th:8")
		root.SetFlags(0x101)
		out := spantest.New(t, assemble.Settings{CopyAttributes: []string{"tenant", "absent"}}).Send(spantest.BatchOf(spans...)).Finish()
		spantest.RequireSound(t, out)
		got := spantest.Named(out, "decode_forward").Attributes().AsRaw()
		assert.Subset(t, got, map[string]any{attr.Model: "llama", attr.Role: "unified", "tenant": "acme"})
		assert.NotContains(t, got, "absent")
	}
}

func TestSkippedEngineGetsNoPhasesAndStillLeaksNoText(t *testing.T) {
	for keep, leaks := range map[bool]int{false: 0, true: 12} {
		spans := spantest.OneRequest("tgi")
		spans[len(spans)-1].Events().AppendEmpty().SetName("Input: secret")
		r := spantest.New(t, assemble.Settings{SkipEngines: []string{"tgi"}, KeepContent: keep}).Send(spantest.BatchOf(spans...))
		assert.Len(t, r.Finish(), len(spans))
		text, err := new(ptrace.JSONMarshaler).MarshalTraces(r.Out[0])
		require.NoError(t, err)
		assert.Equal(t, leaks, strings.Count(string(text), "secret"))
	}
}

func TestDroppingDetailSavesMostBytes(t *testing.T) {
	for _, c := range []struct {
		engine, what string
		batches      []ptrace.Traces
	}{
		{"sglang", "captured", testbed.Batches(t, "sglang/unified-level3.otlp.jsonl")},
		{"sglang", "500 tokens", workload.Spec{Engine: "sglang", Requests: 1, Tokens: 500}.Batches(64)},
		{"tgi", "captured", testbed.Batches(t, "tgi/with-batch-traces.otlp.jsonl")},
		{"tgi", "500 tokens", workload.Spec{Engine: "tgi", Requests: 1, Tokens: 500}.Batches(512)},
	} {
		size := func(r *spantest.Rig) (bytes int) {
			for _, td := range r.Send(c.batches...).Pass(spantest.Wait).Out {
				bytes += new(ptrace.ProtoMarshaler).TracesSize(td)
			}
			return bytes
		}
		dropping := spantest.New(t, assemble.Settings{DropDetail: true})
		all, rest := size(spantest.New(t, assemble.Settings{})), size(dropping)
		t.Logf("%s, %s: %d bytes kept of %d", c.engine, c.what, rest, all)
		assert.Less(t, rest, all*55/100)
		assert.InEpsilon(t, all-rest, dropping.StatsOf(c.engine).DroppedBytes.Load(), 0.15)
	}
}
