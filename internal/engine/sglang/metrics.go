package sglang

import (
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var metrics = engine.Metrics{
	Paths: []string{"/engine_metrics"}, // the gateway's, with all its workers
	Dialects: []engine.Dialect{{
		Prefixes:   []string{"sglang_", "ray_sglang_"},
		Marks:      []string{"num_running_reqs", "num_queue_reqs"},
		ModelLabel: "model_name",
		RoleLabel:  "engine_type",
		Mirrors: &engine.Mirrors{
			Ranks:    []string{"tp_rank", "pp_rank", "moe_ep_rank"},
			Replicas: []string{"dp_rank", "worker_addr", "ReplicaId"},
		},
		Rules: []engine.Rule{
			{Metric: metric.RequestDuration, From: engine.From("e2e_request_latency_seconds")},
			{Metric: metric.TimeToFirstToken, From: engine.From("time_to_first_token_seconds"), Note: "Absent on a prefill server"},
			{Metric: metric.TimePerOutputToken, From: engine.From("request_time_per_output_token_seconds"), Needs: "a release after 0.5.18"},
			{Metric: metric.InterTokenLatency, From: engine.From("inter_token_latency_seconds")},
			{
				// A full decode server holds requests, and their prefill legs, in the bootstrap stages.
				Metric: metric.EnginePhaseDuration, Phase: phase.Queue.String(),
				From: []engine.Source{{Name: "queue_time_seconds", After: &stageLatency("prefill_bootstrap|decode_bootstrap")[0]}},
				Note: "Where a request waits twice, the sum has both waits and the buckets the longer",
			},
			{Metric: metric.EnginePhaseDuration, Phase: phase.Prefill.String(), From: stageLatency("prefill_forward")},
			{
				Metric: metric.EnginePhaseDuration, Phase: phase.KVTransfer.String(), From: engine.From("kv_transfer_latency_ms"),
				PerUnit: 1000, Needs: "a prefill server", Note: "Ends when that server next polls, which is after its current step",
			},
			{Metric: metric.EnginePhaseDuration, Phase: phase.KVTransfer.String(), From: stageLatency("prefill_transfer_kv_cache")},
			{Metric: metric.RequestsRunning, From: allPriorities("num_running_reqs"), PerScheduler: true},
			{Metric: metric.RequestsWaiting, From: allPriorities(
				"num_queue_reqs", "num_grammar_queue_reqs", "num_prefill_bootstrap_queue_reqs", "num_decode_prealloc_queue_reqs",
			)},
			{Metric: metric.RequestsAwaitingKV, From: allPriorities("num_prefill_inflight_queue_reqs", "num_decode_transfer_queue_reqs")},
			// num_aborted_requests_total overlaps this, so it can be neither added nor taken away.
			{
				Metric: metric.RequestsFinished,
				From: []engine.Source{
					{Name: "num_requests_total", Outcome: metric.OutcomeUnknown},
					responses("429|503", metric.OutcomeRejected),
					responses("400|500|502|504", metric.OutcomeError),
				},
				Note: "Rejections and errors are those of the HTTP status; all other endings are unknown",
			},
			{Metric: metric.KVCacheUtilization, From: allPriorities("token_usage"), Note: "The fullest of its pools"},
			{Metric: metric.TokensInput, From: engine.From("prompt_tokens_total")},
			{Metric: metric.TokensOutput, From: engine.From("generation_tokens_total")},
			{Metric: metric.TokensCached, From: engine.From("cached_tokens_total"), Needs: "a first cache hit"},
			{Metric: metric.Preemptions, From: engine.From("num_retracted_requests_total"), Needs: "a first retraction"},
		},
	}},
}

func stageLatency(stage string) []engine.Source {
	return engine.Where("per_stage_req_latency_seconds", "stage", stage)
}

// allPriorities takes a gauge's total, which the series for each priority repeat.
func allPriorities(names ...string) []engine.Source {
	sources := engine.From(names...)
	for i := range sources {
		sources[i].Match = engine.Match{"priority": ""}
	}
	return sources
}

// responses counts replies to requests for the model, and not to health checks.
func responses(statuses, outcome string) engine.Source {
	const endpoints = "/generate|/encode|/classify|/invocations|/vertex_generate|/api/chat|/api/generate|" +
		"/v1/chat/completions|/v1/completions|/v1/responses|/v1/messages|/v1/embeddings|/v1/classify|/v1/rerank|/v1/score"
	return engine.Source{Name: "http_responses_total", Match: engine.Match{"endpoint": endpoints, "status_code": statuses}, Outcome: outcome}
}
