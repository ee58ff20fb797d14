package vllm

import (
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var metrics = engine.Metrics{
	Port:  8200,                    // llm-d's decode pods, whose port 8000 is a router's
	Paths: []string{"/v1/metrics"}, // NIM's
	Dialects: []engine.Dialect{{
		Prefixes: []string{"vllm_", "ray_vllm_"},
		Marks:    []string{"num_requests_running", "num_requests_waiting", "request_finish_total"},
		// Triton's vLLM backend has the same names, but not this label.
		Requires:   []string{"model_name"},
		ModelLabel: "model_name",
		Rules: []engine.Rule{
			{Metric: metric.RequestDuration, From: engine.From("e2e_request_latency_seconds")},
			{Metric: metric.TimeToFirstToken, From: engine.From("time_to_first_token_seconds")},
			{
				Metric: metric.TimePerOutputToken, From: engine.From("request_time_per_output_token_seconds"),
				Needs: "a release after 0.10.2", Note: "A request with one token counts as 0",
			},
			{Metric: metric.InterTokenLatency, From: engine.From("inter_token_latency_seconds")},
			{Metric: metric.InterTokenLatency, From: engine.From("time_per_output_token_seconds")},
			{
				Metric: metric.EnginePhaseDuration, Phase: phase.Queue.String(), From: phaseTime("request_queue_time_seconds"),
				Note: "On a decode server it includes the wait for the KV cache",
			},
			{Metric: metric.EnginePhaseDuration, Phase: phase.Prefill.String(), From: phaseTime("request_prefill_time_seconds")},
			{
				Metric: metric.EnginePhaseDuration, Phase: phase.KVTransfer.String(), From: engine.From("nixl_xfer_time_seconds", "mooncake_xfer_time_seconds"),
				Needs: "the NIXL or Mooncake connector, in a release after 0.10.2", Note: "One observation per transfer, not per request",
			},
			{Metric: metric.EnginePhaseDuration, Phase: phase.Decode.String(), From: phaseTime("request_decode_time_seconds")},
			{Metric: metric.RequestsRunning, From: engine.From("num_requests_running"), PerScheduler: true},
			{Metric: metric.RequestsWaiting, From: engine.From("num_requests_waiting"), Note: "Includes requests that await a KV cache"},
			{
				Metric: metric.RequestsAwaitingKV, From: engine.Where("num_requests_kv_fetch_by_stage", "stage", "waiting_to_start|in_progress"),
				Needs: "a KV connector, in release 0.32 or later",
			},
			{
				Metric: metric.RequestsFinished,
				From: []engine.Source{
					{Name: "request_finish_total", Match: engine.Match{finishReason: "stop|length"}, Outcome: metric.OutcomeSuccess},
					{Name: "request_finish_total", Match: aborted, Outcome: metric.OutcomeAborted, Unreliable: true},
					{Name: "request_failure_total", Outcome: metric.OutcomeError},
					{Name: "request_finish_total", Match: aborted, Outcome: metric.OutcomeError, Subtract: true},
				},
				Note: "NIM's names",
			},
			{
				Metric: metric.RequestsFinished,
				From: []engine.Source{
					{Name: finished, Match: aborted, Outcome: metric.OutcomeAborted, Unreliable: true},
					{Name: finished, Match: engine.Match{finishReason: "error"}, Outcome: metric.OutcomeError},
					{Name: finished, Outcome: metric.OutcomeSuccess},
					{Name: "admission_rejections_total", Outcome: metric.OutcomeRejected},
				},
				Note: "A request whose client left is not counted at all",
			},
			{
				Metric: metric.RequestsAbandoned,
				From: []engine.Source{
					{Name: "time_to_first_token_seconds_count"},
					{Name: "e2e_request_latency_seconds_count", Subtract: true, Required: true},
					{Name: "num_requests_running", Subtract: true, Required: true, Level: true},
					// A preempted request has had its first token, and waits.
					{Name: "num_requests_waiting", Subtract: true, Required: true, Level: true},
				},
				Note: "The highest value so far. A client that left before its first token is not seen",
			},
			{Metric: metric.KVCacheUtilization, From: engine.From("kv_cache_usage_perc")},
			{Metric: metric.KVCacheUtilization, From: engine.From("gpu_cache_usage_perc")},
			{Metric: metric.TokensInput, From: engine.From("prompt_tokens_total")},
			{Metric: metric.TokensOutput, From: engine.From("generation_tokens_total")},
			// prompt_tokens_cached_total includes transferred tokens, and
			// prefix_cache_hits_total can count a blocked request at every try.
			{
				Metric: metric.TokensCached, Needs: "a release after 0.10.2",
				From: []engine.Source{
					{Name: bySource, Match: engine.Match{"source": "local_cache_hit"}},
					{Name: byTier, Match: offloaded},
				},
			},
			{Metric: metric.TokensCached, From: engine.From("prompt_tokens_cached_total")},
			{
				Metric: metric.TokensTransferred, Needs: "a release after 0.10.2",
				From: []engine.Source{
					{Name: bySource, Match: engine.Match{"source": "external_kv_transfer"}},
					{Name: byTier, Match: offloaded, Subtract: true},
				},
				Note: "Includes hits in an external cache whose connector does not name its tier",
			},
			{Metric: metric.Preemptions, From: engine.From("num_preemptions_total")},
		},
	}},
}

const (
	finished     = "request_success_total"
	finishReason = "finished_reason"
	bySource     = "prompt_tokens_by_source_total"
	byTier       = "prompt_tokens_cached_by_source_total"
)

var (
	aborted = engine.Match{finishReason: "abort"}
	// offloaded hits come through a connector too, but from the server's own memory or disk.
	offloaded = engine.Match{"source": "host|disk"}
)

// phaseTime guards a phase's histogram: a request that fails before it is
// scheduled takes the host's uptime from the queue, and adds it to the prefill.
func phaseTime(name string) []engine.Source {
	return []engine.Source{{Name: name, Within: &engine.Source{Name: "e2e_request_latency_seconds"}}}
}
