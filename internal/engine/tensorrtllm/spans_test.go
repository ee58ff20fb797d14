package tensorrtllm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

func TestPromises(t *testing.T) { spantest.Promises(t, spantest.Captures(t, "tensorrtllm")...) }

func TestGolden(t *testing.T) { spantest.Golden(t, spantest.Captures(t, "tensorrtllm")...) }

func TestPhasesAreThoseOfTheTruth(t *testing.T) {
	spantest.MatchTruth(t, spantest.Captures(t, "tensorrtllm")...)
}

func TestDecodeServerWithNoEventsHasNoPrefill(t *testing.T) {
	span := spantest.OneRequest("tensorrt_llm")[0]
	span.Resource.Resource().Attributes().PutStr(attr.Role, "decode")
	assert.Equal(t, spantest.Whole, spantest.Outline(spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(span)).Finish()), "it says that nothing was transferred")
	span.Attributes().Remove("gen_ai.latency.kv_cache_transfer_time")
	assert.Equal(t, "queue ~40ms, decode 280ms", spantest.Outline(spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(span)).Finish()))
}
