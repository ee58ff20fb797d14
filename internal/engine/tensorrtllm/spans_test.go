package tensorrtllm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

func TestPromises(t *testing.T) { spantest.Promises(t, spantest.Captures(t, "tensorrtllm")...) }

func TestGolden(t *testing.T) { spantest.Golden(t, spantest.Captures(t, "tensorrtllm")...) }

func TestPhasesAreThoseOfTheTruth(t *testing.T) {
	spantest.MatchTruth(t, spantest.Captures(t, "tensorrtllm")...)
}

func TestDeclaredRoleIsOnlyAHint(t *testing.T) {
	const key = "gen_ai.latency.kv_cache_transfer_time"
	span := spantest.OneRequest("tensorrt_llm")[0]
	span.Resource.Resource().Attributes().PutStr(attr.Role, "decode")
	outline := func() string {
		return spantest.Outline(spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(span)).Finish())
	}
	assert.Equal(t, spantest.Whole, outline(), "it says that nothing was transferred")
	span.Attributes().Remove(key)
	assert.Equal(t, spantest.Whole, outline(), "nothing says that it fetched")
	span.Attributes().PutDouble(key, 0.02)
	assert.Equal(t, "kv_transfer ~40ms, decode 280ms", outline(), "it fetched, and its wait was short")
	span.Attributes().PutDouble(attr.LatencyQueue, 0.3)
	span.Attributes().PutDouble(attr.LatencyTTFT, 0.31)
	assert.Equal(t, "queue_or_transfer ~300ms, decode 20ms", outline(), "it fetched, but does not say when")
}

func TestWrongLabelsChangeNoPhase(t *testing.T) {
	for _, capture := range spantest.Captures(t, "tensorrtllm") {
		spans := testbed.Spans(testbed.Batches(t, capture)...)
		want := spantest.Outline(spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(spans...)).Finish())
		for _, role := range []string{"unified", "prefill", "decode"} {
			for _, s := range spans {
				s.Resource.Resource().Attributes().PutStr(attr.Role, role)
			}
			assert.Equal(t, want, spantest.Outline(spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(spans...)).Finish()), "%s as %s", capture, role)
		}
	}
}

func TestRequestSpanShowsTheEnding(t *testing.T) {
	for reason, want := range map[string]string{"length": "", "cancelled": "aborted", "timeout": "failed"} {
		span := spantest.OneRequest("tensorrt_llm")[0]
		span.Attributes().PutStr(attr.FinishReasons, `["`+reason+`"]`)
		out := spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(span)).Finish()
		assert.Equal(t, want, spantest.Named(out, "llm_request").Attr(attr.ErrorType), reason)
		assert.Equal(t, want, spantest.Named(out, "decode_forward").Attr(attr.ErrorType), reason)
	}
}
