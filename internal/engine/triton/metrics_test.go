package triton_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/testing/pagetest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestGoldenPages(t *testing.T) { pagetest.Golden(t) }

func TestTheVLLMBackendsSeriesAreTheBetterOnes(t *testing.T) {
	got := pagetest.Map(t, testbed.Page(t, "triton-vllm"))
	assert.Equal(t, uint64(9), got.Only(metric.TimeToFirstToken, "triton", "vllm_model").Count)
	assert.Equal(t, map[string]float64{"unknown": 9}, got.Outcomes(), "hand-offs are no requests")
	assert.Empty(t, got.All(metric.RequestsWaiting), "its queue is not Triton's")
}

func TestTheTensorRTBackend(t *testing.T) {
	got := pagetest.Map(t, testbed.Page(t, "triton-tensorrt-llm"))
	assert.Equal(t, map[string]float64{"unknown": 10}, got.Outcomes(), "an ensemble's steps are no requests")
	got.Is(0.009375, metric.KVCacheUtilization)
	got.Is(1, metric.RequestsWaiting, "preprocessing")
	assert.Equal(t, "tensorrt_llm", got.Model)
}

func TestPythonModels(t *testing.T) {
	got := pagetest.Map(t, testbed.Page(t, "triton-python-busy"))
	got.Is(4, metric.RequestsWaiting, "llm_blocking")
	assert.Equal(t, []string{"batcher", "llm", "llm_blocking", "llm_reporting", "llm_unary"}, got.Models)
	assert.Equal(t, map[string]float64{"unknown": 16 + 44 + 26 + 9}, got.Outcomes(), "failures are among these, and their own counter is 0")

	got = pagetest.Map(t, testbed.Page(t, "triton-python-reporting"))
	got.Is(12, metric.RequestsFinished, "llm_reporting")
	got.Is(44, metric.RequestsFinished, "llm")
}

func TestFailuresShowOnceThereAreSome(t *testing.T) {
	var server pagetest.Server
	outcomes := func(n int) map[string]float64 {
		return server.Map(t, fmt.Sprintf(`nv_inference_request_failure{model="ensemble",reason="REJECTED"} %d
nv_inference_request_failure{model="ensemble",reason="BACKEND"} 0
`, n)).Outcomes()
	}
	assert.Empty(t, outcomes(0))
	assert.Equal(t, map[string]float64{"rejected": 2}, outcomes(2))
	assert.Equal(t, map[string]float64{"rejected": 0}, outcomes(0), "after a restart")
}
