package sglang

import (
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var metrics = engine.Metrics{
	Dialects: []engine.Dialect{{
		Prefixes:   []string{"sglang_"},
		ModelLabel: "model_name",
		RoleLabel:  "engine_type",
		Mirrors:    &engine.Mirrors{Ranks: []string{"tp_rank", "pp_rank", "moe_ep_rank"}, Replica: "dp_rank"},
		Rules: []engine.Rule{
			{Metric: metric.RequestDuration, From: engine.From("e2e_request_latency_seconds")},
			{
				Metric: metric.TimeToFirstToken, From: engine.From("time_to_first_token_seconds"),
				Note: "Absent on a prefill server. For a request that is not streamed, the time to its first 50 tokens",
			},
			{Metric: metric.InterTokenLatency, From: engine.From("inter_token_latency_seconds")},
			engine.PhaseRule(phase.Queue, "queue_time_seconds"),
			{Metric: metric.EnginePhaseDuration, Phase: phase.Prefill.String(), From: stageLatency("prefill_forward")},
			{
				Metric: metric.EnginePhaseDuration, Phase: phase.KVTransfer.String(), From: engine.From("kv_transfer_latency_ms"),
				PerUnit: 1000, Needs: "a prefill server",
			},
			{Metric: metric.EnginePhaseDuration, Phase: phase.KVTransfer.String(), From: stageLatency("prefill_transfer_kv_cache")},
			{Metric: metric.RequestsRunning, From: allPriorities("num_running_reqs"), PerScheduler: true},
			{Metric: metric.RequestsWaiting, From: allPriorities("num_queue_reqs")},
			{Metric: metric.RequestsAwaitingKV, From: allPriorities("num_prefill_inflight_queue_reqs", "num_decode_transfer_queue_reqs")},
			// num_aborted_requests_total overlaps this, so it can be neither added nor taken away.
			{Metric: metric.RequestsFinished, From: []engine.Source{{Name: "num_requests_total", Outcome: metric.OutcomeUnknown}}, Note: "Its outcome is unknown"},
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
		sources[i].Label = "priority"
	}
	return sources
}
