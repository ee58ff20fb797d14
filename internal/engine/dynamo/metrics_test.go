package dynamo_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/testing/pagetest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestGoldenPages(t *testing.T) { pagetest.Golden(t) }

func TestABusyFrontend(t *testing.T) {
	got := pagetest.Map(t, testbed.Page(t, "dynamo-frontend-busy"))
	got.Is(4, metric.RequestsWaiting)
	got.Is(2, metric.RequestsRunning)
	got.Is(1, metric.Up, "smol")
	assert.Equal(t, map[string]float64{"success": 9, "aborted": 3, "error": 3}, got.Outcomes("smol"))
	assert.InDelta(t, 4, got.Outcomes()["error"], 0, "one was for a model that it lacks")
	assert.NotContains(t, got.String(), "unknown_model")
	assert.Zero(t, got.Schedulers)
}

func TestOverloadIsARefusal(t *testing.T) {
	page := strings.ReplaceAll(testbed.Page(t, "dynamo-frontend-busy"), `error_type="internal"`, `error_type="overload"`)
	pagetest.Map(t, page).Is(3, metric.RequestsFinished, "rejected")
}

func TestAFrontendWithAnotherPrefix(t *testing.T) {
	page := testbed.Page(t, "dynamo-frontend-busy")
	renamed := strings.NewReplacer("dynamo_frontend_router_", "dynamo_frontend_router_", "dynamo_frontend_", "acme_").Replace(page)
	assert.Equal(t, pagetest.Map(t, page).String(), pagetest.Map(t, renamed).String())
}

func TestHousekeepingCallsAreNoRequests(t *testing.T) {
	pagetest.Map(t, testbed.Page(t, "dynamo-worker")).Is(40, metric.RequestsFinished)
}

func TestAWorkerFillsInForItsEngine(t *testing.T) {
	worker := strings.NewReplacer("Qwen/Qwen3-8B", "example/llm-8b", `"backend"`, `"prefill"`).Replace(testbed.Page(t, "dynamo-worker"))
	got := pagetest.Map(t, testbed.Page(t, "tensorrt-llm-unprefixed")+worker)
	assert.Equal(t, uint64(16), got.Only(metric.RequestDuration, "tensorrt_llm").Count)
	got.Is(0.05, metric.KVCacheUtilization, "tensorrt_llm", "prefill")
}

func TestAWorkersQueueIsAddedToItsEngines(t *testing.T) {
	got := pagetest.Map(t, strings.NewReplacer(
		"dynamo_request_queue 0", "dynamo_request_queue 5",
		`num_requests_waiting{engine="0",model_name="smol"} 0`, `num_requests_waiting{engine="0",model_name="smol"} 2`,
	).Replace(testbed.Page(t, "dynamo-mocker")))
	got.Is(7, metric.RequestsWaiting, "smol")
	got.Is(0, metric.RequestsRunning)
	got.Is(10, metric.RequestsFinished, "smol")
	assert.Empty(t, pagetest.Map(t, "dynamo_request_queue 0\n").All(metric.RequestsWaiting), "the engine's own queue is not known")
}
