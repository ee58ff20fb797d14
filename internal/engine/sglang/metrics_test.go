package sglang_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/target"
	"github.com/phasetree/phasetree/internal/testing/pagetest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestGoldenPages(t *testing.T) { pagetest.Golden(t) }

func TestRanksAndPriorities(t *testing.T) {
	got := pagetest.Map(t, testbed.Page(t, "sglang-tp2-priority"))
	got.Is(2100+2550, metric.TokensInput, "sglang", "unified")
	assert.Equal(t, uint64(6), got.Only(metric.EnginePhaseDuration, "queue").Count, "mirrors count once")
	assert.Equal(t, 1, got.Schedulers)

	got = pagetest.Map(t, testbed.Page(t, "sglang-dp2"))
	got.Is(4, metric.RequestsRunning)
	got.Is(0.02, metric.KVCacheUtilization)
	assert.Equal(t, 2, got.Schedulers)
}

func TestTransfersAreInMilliseconds(t *testing.T) {
	pagetest.Map(t, testbed.Page(t, "sglang-prefill")).Is(0.159123384, metric.EnginePhaseDuration, "kv_transfer", "prefill")
}

func TestUnderAWrapper(t *testing.T) {
	page := testbed.Page(t, "sglang-unified")
	for _, prefix := range []string{"ray_sglang_", "acme_sglang:", "acme_"} {
		assert.Equal(t, pagetest.Map(t, page).String(), pagetest.Map(t, strings.ReplaceAll(page, "sglang:", prefix)).String(), prefix)
	}
}

func TestRefusalsCountButNotThoseOfHealthChecks(t *testing.T) {
	got := pagetest.Map(t, testbed.Page(t, "sglang-unified"))
	assert.Equal(t, map[string]float64{"unknown": 48, "rejected": 2, "error": 6}, got.Outcomes(got.Model, "unified"))
}

func TestAFullDecodeServerHasAQueue(t *testing.T) {
	got := pagetest.Map(t, testbed.Page(t, "sglang-decode-full"))
	got.Is(3, metric.RequestsWaiting)
	got.Is(0.007956841+0.026580325, metric.EnginePhaseDuration, "queue")

	var server pagetest.Server
	scrape := func(waits, bootstraps []float64) testbed.Sample {
		return server.Map(t, pagetest.Histogram("sglang:queue_time_seconds", `model_name="m"`, []float64{0.1, 1, 10}, waits...)+
			pagetest.Histogram("sglang:per_stage_req_latency_seconds", `model_name="m",stage="decode_bootstrap"`, []float64{0.2, 2, 20}, bootstraps...),
		).Only(metric.EnginePhaseDuration, "queue")
	}
	scrape([]float64{0.5}, []float64{0})
	queue := scrape([]float64{0.5, 0, 0}, []float64{0, 6, 7})
	assert.Equal(t, []float64{0, 1, 2, 0}, queue.Buckets)
	assert.InDelta(t, 13.5, queue.Value, 1e-9)
}

func TestAGatewaysPageKeepsItsRolesApart(t *testing.T) {
	got := pagetest.Map(t, `sglang_num_running_reqs{engine_type="prefill",model_name="m",tp_rank="0",worker_addr="a"} 1
sglang_num_running_reqs{engine_type="decode",model_name="m",tp_rank="0",worker_addr="b"} 2
sglang_num_running_reqs{engine_type="decode",model_name="m",tp_rank="1",worker_addr="b"} 2
sglang_num_running_reqs{engine_type="decode",model_name="m",tp_rank="1",worker_addr="c"} 4
`)
	got.Is(1, metric.RequestsRunning, "prefill")
	got.Is(6, metric.RequestsRunning, "decode")
	assert.Equal(t, 3, got.Schedulers)
	assert.Empty(t, got.Role)
}

func TestThePagesRoleGoesBeforeADeclaredOne(t *testing.T) {
	page, declared := testbed.Page(t, "sglang-unified"), pagetest.Server{Target: target.Target{Role: phase.RoleDecode}}
	assert.Equal(t, pagetest.Map(t, page).String(), declared.Map(t, page).String())
}
