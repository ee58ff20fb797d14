package vllm_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/testing/pagetest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestGoldenPages(t *testing.T) { pagetest.Golden(t) }

func TestBothSidesOfARenameCountOnce(t *testing.T) {
	got := pagetest.Map(t, testbed.Page(t, "vllm"))
	got.Is(87256, metric.TokensInput, "vllm", "tiny-llama")
	assert.Equal(t, uint64(7992), got.Only(metric.InterTokenLatency).Count)
	assert.Empty(t, got.All(metric.TokensCached), "this page has more cache hits than prompt tokens")
}

func TestSpellingsGiveTheSameMetrics(t *testing.T) {
	page := testbed.Page(t, "vllm")
	want := pagetest.Map(t, page).String()
	newNames := regexp.MustCompile(`(?m)^.*vllm:(kv_cache_usage_perc|inter_token_latency_seconds).*\n`)
	for name, variant := range map[string]string{
		"OpenMetrics":  testbed.Page(t, "vllm-openmetrics"),
		"underscores":  strings.ReplaceAll(page, "vllm:", "vllm_"),
		"no prefix":    strings.ReplaceAll(page, "vllm:", ""),
		"a wrapper":    strings.ReplaceAll(page, "vllm:", "acme_vllm:"),
		"a fork":       strings.ReplaceAll(page, "vllm:", "acme:"),
		"Ray":          strings.NewReplacer("vllm:", "ray_vllm_", `{engine=`, `{ReplicaId="r",WorkerId="w",engine=`).Replace(page),
		"old names":    newNames.ReplaceAllString(page, ""),
		"under Dynamo": page + strings.ReplaceAll(testbed.Page(t, "dynamo-worker"), "Qwen/Qwen3-8B", "tiny-llama"),
	} {
		assert.Equal(t, want, pagetest.Map(t, variant).String(), name)
	}
}

func TestNIMCountsEachEndingOnce(t *testing.T) {
	got := pagetest.Map(t, `num_requests_running{model_name="m"} 2
request_finish_total{model_name="m",finished_reason="stop"} 7
request_finish_total{model_name="m",finished_reason="abort"} 2
request_success_total{model_name="m"} 7
request_failure_total{model_name="m"} 3
`)
	assert.Equal(t, map[string]float64{"success": 7, "aborted": 2, "error": 1}, got.Outcomes("vllm", "m"))
}

func TestRefusalsCountAndAbortsAreNotSaidToBeNone(t *testing.T) {
	const refusals = `reason="max_num_queued_reqs"} `
	got := pagetest.Map(t, strings.Replace(testbed.Page(t, "vllm-decode-failed"), refusals+"0.0", refusals+"21.0", 1))
	assert.Equal(t, map[string]float64{"success": 289, "error": 3, "rejected": 21}, got.Outcomes())
}

func TestADecodeServer(t *testing.T) {
	got := pagetest.Map(t, testbed.Page(t, "vllm-decode-load"))
	got.Is(7, metric.RequestsWaiting)
	got.Is(1, metric.RequestsAwaitingKV)
	got.Is(0, metric.TokensCached)
	got.Is(28885, metric.TokensTransferred)
}

func TestOffloadedHitsAreNoTransfers(t *testing.T) {
	var server pagetest.Server
	// The tier is counted at admission, the source at the first token.
	for _, counts := range [][2]int{{0, 100}, {100, 100}, {100, 300}} {
		got := server.Map(t, fmt.Sprintf(`vllm:prompt_tokens_by_source_total{model_name="m",source="local_cache_hit"} 5
vllm:prompt_tokens_by_source_total{model_name="m",source="external_kv_transfer"} %d
vllm:prompt_tokens_cached_by_source_total{model_name="m",source="host"} %d
`, counts[0], counts[1]))
		got.Is(0, metric.TokensTransferred)
		got.Is(float64(5+counts[1]), metric.TokensCached)
	}
}

func TestEvidence(t *testing.T) {
	for _, connector := range []string{"nixl", "mooncake"} {
		got := pagetest.Map(t, strings.ReplaceAll(testbed.Page(t, "vllm-decode-failed"), "nixl", connector))
		var count, seconds, tokens float64
		assert.Zero(t, testing.AllocsPerRun(3, func() {
			count, seconds, _ = got.PhaseTotal(phase.KVTransfer, got.Page)
			tokens, _ = got.Value(metric.TokensTransferred, got.Page)
		}))
		assert.Equal(t, []float64{259, 62.414418, 129933}, []float64{count, seconds, tokens})
		assert.Equal(t, 1, got.Schedulers)
		_, _, ok := got.PhaseTotal(phase.Queue, got.Page)
		assert.False(t, ok, "its sum is negative")
	}
	assert.Equal(t, 2, pagetest.Map(t, testbed.Page(t, "vllm-data-parallel")).Schedulers)
}

func TestFailedPullsBeforeTheFirstScrape(t *testing.T) {
	got := pagetest.Map(t, testbed.Page(t, "vllm-decode-failed"))
	queue, prefill := got.Only(metric.EnginePhaseDuration, "queue"), got.Only(metric.EnginePhaseDuration, "prefill")
	assert.Equal(t, []uint64{292, 289}, []uint64{queue.Count, prefill.Count})
	assert.Positive(t, queue.Value)
	assert.Less(t, queue.Value+prefill.Value, got.Only(metric.RequestDuration).Value)
}

func TestAFailedPullLeavesTheMeansAsTheyWere(t *testing.T) {
	for _, uptime := range []float64{100, 3e6} {
		var server pagetest.Server
		var queue, prefill, whole []float64
		scrape := func(q, p float64) pagetest.Result {
			queue, prefill, whole = append(queue, q), append(prefill, p), append(whole, 3)
			bounds := []float64{0.3, 1, 5, 60, 7680}
			return server.Map(t, pagetest.Histogram("vllm:request_queue_time_seconds", `model_name="m"`, bounds, queue...)+
				pagetest.Histogram("vllm:request_prefill_time_seconds", `model_name="m"`, bounds, prefill...)+
				pagetest.Histogram("vllm:e2e_request_latency_seconds", `model_name="m"`, bounds, whole...))
		}
		scrape(0.5, 0.1)
		scrape(-uptime, uptime)
		got := scrape(2, 0.2)
		got.Is(0.5+0.5+2, metric.EnginePhaseDuration, "queue")
		got.Is(0.1+0.2, metric.EnginePhaseDuration, "prefill")
		assert.Equal(t, []float64{2, 0, 0, 0, 0, 0}, got.Only(metric.EnginePhaseDuration, "prefill").Buckets)
	}
}

func TestAbandonedRequestsAreALowerBound(t *testing.T) {
	var server pagetest.Server
	for _, c := range []struct {
		what                           string
		began, ended, running, waiting int
		want                           float64
	}{
		{"a steady load", 100, 92, 8, 0, 0},
		{"three are preempted", 200, 192, 5, 3, 0},
		{"a queue forms", 300, 292, 8, 20, 0},
		{"all end", 320, 320, 0, 0, 0},
		{"fifty leave", 400, 342, 8, 10, 40},
		{"the queue grows", 410, 352, 8, 30, 40},
		{"the load stops", 440, 390, 0, 0, 50},
		{"a restart", 9, 1, 7, 0, 1},
	} {
		count := func(name string, n int) string {
			return pagetest.Histogram("vllm:"+name, `model_name="m"`, []float64{1}, make([]float64, n)...)
		}
		got := server.Map(t, count("time_to_first_token_seconds", c.began)+count("e2e_request_latency_seconds", c.ended)+
			fmt.Sprintf("vllm:num_requests_running{model_name=\"m\"} %d\nvllm:num_requests_waiting{model_name=\"m\"} %d\n", c.running, c.waiting))
		assert.InDelta(t, c.want, got.Only(metric.RequestsAbandoned).Value, 0, c.what)
	}
}

func TestNoRequestIsCalledAbandonedOnAPageThatDoesNotCountTheEnded(t *testing.T) {
	got := pagetest.Map(t, pagetest.Histogram("vllm:time_to_first_token_seconds", `model_name="m"`, []float64{1}, 0, 0)+
		"vllm:num_requests_running{model_name=\"m\"} 0\nvllm:num_requests_waiting{model_name=\"m\"} 0\n")
	assert.NotEmpty(t, got.All(metric.TimeToFirstToken))
	assert.Empty(t, got.All(metric.RequestsAbandoned))
}
