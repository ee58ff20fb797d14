package tensorrtllm

import (
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
)

const (
	finished       = "request_success_total"
	finishReason   = "finished_reason"
	needsIterStats = "enable_iter_perf_stats: true in the file given to --extra_llm_api_options"
)

var metrics = engine.Metrics{
	Paths: []string{"/prometheus/metrics"}, // /metrics is JSON
	Dialects: []engine.Dialect{
		{
			Prefixes:     []string{"trtllm_", ""},
			Requires:     []string{"model_name", "engine_type"},
			ModelLabel:   "model_name",
			RoleLabel:    "disaggregation_mode", // under Dynamo
			Placeholders: []string{"undefined", "unknown"},
			Rules: []engine.Rule{
				{Metric: metric.RequestDuration, From: engine.From("e2e_request_latency_seconds")},
				{Metric: metric.TimeToFirstToken, From: engine.From("time_to_first_token_seconds")},
				{Metric: metric.TimePerOutputToken, From: engine.From("time_per_output_token_seconds")},
				{
					Metric: metric.EnginePhaseDuration, Phase: phase.Queue.String(), From: engine.From("request_queue_time_seconds"),
					Note: "On a decode server it includes the KV transfer",
				},
				{
					Metric: metric.EnginePhaseDuration, Phase: phase.Prefill.String(), From: engine.From("request_prefill_time_seconds"),
					NotOn: phase.RoleDecode, Note: "Left out where the page says that it is a decode worker's. On any decode leg it times one step",
				},
				{
					Metric: metric.EnginePhaseDuration, Phase: phase.KVTransfer.String(), From: engine.From("kv_transfer_latency_seconds"),
					Needs: "a Dynamo worker with --publish-metrics --publish-per-request-metrics",
				},
				engine.PhaseRule(phase.Decode, "request_decode_time_seconds"),
				{Metric: metric.RequestsRunning, From: engine.From("num_requests_running"), PerScheduler: true, Needs: needsIterStats},
				{Metric: metric.RequestsWaiting, From: engine.From("num_requests_waiting"), Needs: needsIterStats},
				{Metric: metric.RequestsFinished, From: []engine.Source{
					{Name: finished, Match: engine.Match{finishReason: "cancelled"}, Outcome: metric.OutcomeAborted},
					{Name: finished, Match: engine.Match{finishReason: "timeout"}, Outcome: metric.OutcomeError},
					{Name: finished, Outcome: metric.OutcomeSuccess},
					{Name: "num_aborted_requests_total", Outcome: metric.OutcomeAborted},
					{Name: "request_error_total", Match: engine.Match{"http_code": "429|503"}, Outcome: metric.OutcomeRejected},
					{Name: "request_error_total", Outcome: metric.OutcomeError},
				}},
				{Metric: metric.KVCacheUtilization, From: engine.From("kv_cache_utilization"), Needs: needsIterStats},
				{Metric: metric.TokensInput, From: engine.From("prompt_tokens_total")},
				{Metric: metric.TokensOutput, From: engine.From("generation_tokens_total")},
				{Metric: metric.TokensCached, From: engine.From("prompt_cached_tokens_total")},
			},
		},
		// The proxy of a disaggregated deployment. Its workers count the same
		// requests, and its latencies each cover one leg, so nothing is mapped.
		{Prefixes: []string{""}, Marks: []string{"ctx_total_requests_total", "gen_total_requests_total"}},
	},
}
