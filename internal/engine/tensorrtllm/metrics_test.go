package tensorrtllm_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/target"
	"github.com/phasetree/phasetree/internal/testing/pagetest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestGoldenPages(t *testing.T) { pagetest.Golden(t) }

func TestNamesWithNoPrefix(t *testing.T) {
	pagetest.Map(t, testbed.Page(t, "tensorrt-llm-unprefixed")).Is(15, metric.RequestsFinished, "tensorrt_llm", "success")
}

func TestAPlaceholderIsNoModel(t *testing.T) {
	const page = `request_success_total{engine_type="undefined",finished_reason="stop",model_name="undefined"} 2` + "\n"
	got := pagetest.Map(t, page)
	assert.Empty(t, got.Models)
	assert.NotContains(t, got.Only(metric.RequestsFinished).Labels, attr.Model)
	(&pagetest.Server{Target: target.Target{Model: "mine"}}).Map(t, page).Is(2, metric.RequestsFinished, "mine")
}

func TestErrorsHitsAndTransfers(t *testing.T) {
	const labels = `engine_type="pytorch",model_name="m"`
	got := pagetest.Map(t, strings.ReplaceAll(`trtllm_prompt_cached_tokens_total{@} 800
trtllm_request_success_total{@,finished_reason="stop"} 10
trtllm_request_error_total{@,http_code="500"} 90
trtllm_request_error_total{@,http_code="503"} 4
trtllm_num_aborted_requests_total{@} 3
`, "@", labels)+pagetest.Histogram("trtllm_kv_transfer_latency_seconds", labels, []float64{1}, 0.25))
	assert.Equal(t, map[string]float64{"success": 10, "error": 90, "rejected": 4, "aborted": 3}, got.Outcomes())
	got.Is(800, metric.TokensCached)
	got.Is(0.25, metric.EnginePhaseDuration, "kv_transfer")
}

func TestOnlyThePagesOwnRoleDropsThePrefill(t *testing.T) {
	page, declared := testbed.Page(t, "tensorrt-llm"), pagetest.Server{Target: target.Target{Role: phase.RoleDecode}}
	declared.Map(t, page).Only(metric.EnginePhaseDuration, "prefill", "decode")

	got := pagetest.Map(t, page+`trtllm_num_aborted_requests_total{disaggregation_mode="decode",engine_type="trtllm",model_name="example/llm-8b"} 0`+"\n")
	got.Only(metric.TokensInput, "decode")
	assert.Empty(t, got.All(metric.EnginePhaseDuration, "prefill"))
}
