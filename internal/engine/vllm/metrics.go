package vllm

import (
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var metrics = engine.Metrics{
	Port: 8200, // llm-d's decode pods, whose port 8000 is a router's
	Dialects: []engine.Dialect{{
		Prefixes: []string{"vllm_", "ray_vllm_"},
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
				Metric: metric.EnginePhaseDuration, Phase: phase.Queue.String(), From: engine.From("request_queue_time_seconds"),
				Note: "On a decode server it includes the wait for the KV cache",
			},
			engine.PhaseRule(phase.Prefill, "request_prefill_time_seconds"),
			{
				Metric: metric.EnginePhaseDuration, Phase: phase.KVTransfer.String(), From: engine.From("nixl_xfer_time_seconds", "mooncake_xfer_time_seconds"),
				Needs: "the NIXL or Mooncake connector, in a release after 0.10.2", Note: "One observation per transfer, not per request",
			},
			engine.PhaseRule(phase.Decode, "request_decode_time_seconds"),
			{Metric: metric.RequestsRunning, From: engine.From("num_requests_running"), PerScheduler: true},
			{Metric: metric.RequestsWaiting, From: engine.From("num_requests_waiting"), Note: "Includes requests that await a KV cache"},
			{Metric: metric.RequestsAwaitingKV, From: engine.From("num_requests_kv_fetch_by_stage"), Needs: "release 0.32 or later"},
			{
				Metric: metric.RequestsFinished,
				From: []engine.Source{
					{Name: finished, Label: finishReason, Value: "abort", Outcome: metric.OutcomeAborted},
					{Name: finished, Label: finishReason, Value: "error", Outcome: metric.OutcomeError},
					{Name: finished, Outcome: metric.OutcomeSuccess},
				},
				Note: "A request whose client left is not counted at all",
			},
			{Metric: metric.KVCacheUtilization, From: engine.From("kv_cache_usage_perc")},
			{Metric: metric.KVCacheUtilization, From: engine.From("gpu_cache_usage_perc")},
			{Metric: metric.TokensInput, From: engine.From("prompt_tokens_total")},
			{Metric: metric.TokensOutput, From: engine.From("generation_tokens_total")},
			// prefix_cache_hits_total is no stand-in: it counts a blocked request
			// at every try, and so can exceed the prompt tokens.
			{Metric: metric.TokensCached, From: engine.From("prompt_tokens_cached_total"), Needs: "a release after 0.10.2"},
			{Metric: metric.TokensTransferred, From: engine.Where("prompt_tokens_by_source_total", "source", "external_kv_transfer"), Needs: "a release after 0.10.2"},
			{Metric: metric.Preemptions, From: engine.From("num_preemptions_total")},
		},
	}},
}

const (
	finished     = "request_success_total"
	finishReason = "finished_reason"
)
