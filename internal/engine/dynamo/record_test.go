package dynamo

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func recordAt(tb testing.TB, line int) string {
	tb.Helper()
	return string(testbed.Lines(tb, "dynamo/request-trace.jsonl")[line-1])
}

func outline(r phase.Request) string {
	var parts []string
	for _, p := range r.Phases {
		parts = append(parts, strings.TrimSpace(fmt.Sprintln(p.Kind, p.Duration().Round(10*time.Microsecond), p.Timing, p.Ending)))
	}
	return strings.Join(parts, ", ")
}

func TestPhases(t *testing.T) {
	const head = "queue 120.5ms derived, prefill 130.25ms estimated, "
	for _, c := range []struct {
		name    string
		text    string
		backend Backend
		want    string
	}{
		{"aggregated", recordAt(t, 1), "vllm", "queue 3.25ms derived, prefill 48.5ms estimated, decode 889ms derived"},
		{"no timings", recordAt(t, 3), "vllm", ""},
		{"transfer", recordAt(t, 4), "vllm", head + "queue_or_transfer 85.75ms estimated, decode 434ms derived"},
		{"transfer of an unknown backend", recordAt(t, 4), "", head + "decode 519.75ms estimated"},
		{"impossible transfer", strings.Replace(recordAt(t, 4), "85.75", "600", 1), "tensorrt_llm", head + "decode 519.75ms estimated"},
		{"SGLang's window ends at the first token", recordAt(t, 5), "sglang", "queue 4ms derived, prefill 5.5ms estimated, queue 204.5ms estimated, decode 434ms derived"},
		{"window that fits only after the first token", strings.Replace(recordAt(t, 4), "85.75", "300", 1), "", head + "queue_or_transfer 300ms estimated, decode 219.75ms derived"},
		{"cancelled in decode", recordAt(t, 6), "", "queue 2ms derived, prefill 35ms estimated, decode 102ms derived"},
		{"cancelled before a token", recordAt(t, 7), "", "queue 2ms derived, prefill 20ms estimated"},
		{"failed", strings.Replace(recordAt(t, 1), `"length"`, `"error"`, 1), "", "queue 3.25ms derived, prefill 48.5ms estimated, decode 889ms derived failed"},
		{"cancelled", strings.Replace(recordAt(t, 1), `"backend_finish_reason":"length"`, `"backend_finish_reason":"cancelled"`, 1), "", "queue 3.25ms derived, prefill 48.5ms estimated, decode 889ms derived aborted"},
		{"first token past the end", strings.Replace(recordAt(t, 1), "51.75", "5175", 1), "", "queue 3.25ms derived"},
		{"older schema", recordAt(t, 12), "", "queue 2ms derived, prefill 30ms estimated, decode 218ms derived"},
	} {
		record, err := Parse(c.text)
		require.NoError(t, err, c.name)
		assert.Equal(t, c.want, outline(record.Write(ptrace.NewSpanSlice(), c.backend)), c.name)
	}
}

func TestRequestSpan(t *testing.T) {
	record, err := Parse("\ufeff" + recordAt(t, 1) + "\r")
	require.NoError(t, err)
	spans := ptrace.NewSpanSlice()
	record.Write(spans, "")
	assert.Equal(t, "db5b5fab8f4d4e279da1494c73cf256d", spans.At(0).TraceID().String())
	assert.Equal(t, map[string]any{
		"phasetree.engine": "dynamo", attr.TTFT: 0.05175, attr.TPOT: 0.014111111, "phasetree.role": "unified", "phasetree.request.id": "db5b5fab-8f4d-4e27-9da1-494c73cf256d",
		"gen_ai.request.model": "Qwen/Qwen3-8B", "gen_ai.conversation.id": "session-a", "gen_ai.response.finish_reasons": []any{"length"},
		"gen_ai.usage.input_tokens": int64(512), "gen_ai.usage.output_tokens": int64(64), "gen_ai.usage.cache_read.input_tokens": int64(128),
		"dynamo.prefill_wait_time_ms": 3.25, "dynamo.ttft_ms": 51.75, "dynamo.total_time_ms": 940.75,
		"dynamo.x_request_id":      "73ab4876-7734-47c1-87fd-e805ec99108d",
		"dynamo.prefill_worker_id": "7587894900000000101", "dynamo.decode_worker_id": "7587894900000000101", attr.Worker: "7587894900000000101",
	}, spans.At(0).Attributes().AsRaw())
}

func TestATimeThatIsNoNumberIsCounted(t *testing.T) {
	for _, key := range []string{"prefill_wait_time_ms", "ttft_ms", "total_time_ms", "kv_transfer_estimated_latency_ms"} {
		for _, value := range []string{"NaN", `"n/a"`, "null"} {
			record, err := Parse(regexp.MustCompile(`"`+key+`":[\d.]+`).ReplaceAllString(recordAt(t, 4), `"`+key+`":`+value))
			require.NoError(t, err)
			spans := ptrace.NewSpanSlice()
			r := record.Write(spans, "vllm")
			assert.NotZero(t, r.Skips[phase.Invalid], "%s: %s", key, value)
			assert.NotEqual(t, ptrace.StatusCodeError, spans.At(0).Status().Code(), "%s: %s", key, value)

			again := phase.Request{Interval: r.Interval}
			standInRecord(spans.At(0)).fill(&again)
			assert.Equal(t, r.Skips, again.Skips, "the count is made from the span")
		}
	}
}

func TestARequestWithTokensWasNotCutShort(t *testing.T) {
	record, err := Parse(strings.Replace(recordAt(t, 1), `"ttft_ms"`, `"other"`, 1))
	require.NoError(t, err)
	r := record.Write(ptrace.NewSpanSlice(), "vllm")
	assert.Equal(t, "queue 3.25ms derived", outline(r))
	assert.NotZero(t, r.Skips[phase.Missing])
}

func TestUncountedOutputIsNotZero(t *testing.T) {
	record, err := Parse(recordAt(t, 9))
	require.NoError(t, err)
	assert.False(t, record.output.Known)
}

func TestWhatGivesNoRequest(t *testing.T) {
	for text, want := range map[string]string{
		recordAt(t, 10):      engine.ErrOtherEvent.Error(),
		recordAt(t, 11):      engine.ErrOtherEvent.Error(),
		`{"level":"info"}`:   engine.ErrNoRecord.Error(),
		recordAt(t, 1)[:400]: "cut off",
		strings.Replace(recordAt(t, 1), `"request_id"`, `"id"`, 1):        "no request_id",
		strings.Replace(recordAt(t, 1), "1790000000000", "-1", 1):         "no request_received_ms",
		recordAt(t, 1)[:400] + strings.Repeat(" ", MaxRecord):             "over 4 MiB",
		strings.Replace(recordAt(t, 1), "[", strings.Repeat("[", 1e6), 1): "not valid JSON",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzRecord(f *testing.F) {
	for _, line := range testbed.Lines(f, "dynamo/request-trace.jsonl") {
		f.Add(string(line))
	}
	f.Fuzz(func(t *testing.T, text string) {
		record, err := Parse(text)
		if err != nil {
			return
		}
		spans := ptrace.NewSpanSlice()
		record.Write(spans, "vllm")
		reached := spans.At(0).StartTimestamp()
		for i := 1; i < spans.Len(); i++ {
			s := spans.At(i)
			require.True(t, reached <= s.StartTimestamp() && s.StartTimestamp() < s.EndTimestamp())
			reached = s.EndTimestamp()
		}
		require.LessOrEqual(t, reached, spans.At(0).EndTimestamp())
	})
}
