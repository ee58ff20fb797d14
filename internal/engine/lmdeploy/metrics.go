package lmdeploy

import (
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var metrics = engine.Metrics{
	Dialects: []engine.Dialect{{
		Prefixes:   []string{"lmdeploy_"},
		Marks:      []string{"num_api_requests_waiting", "iter_token_latency"},
		ModelLabel: "model_name",
		// time_per_output_token_seconds is observed per output, not per request.
		Rules: []engine.Rule{
			{Metric: metric.RequestDuration, From: engine.From("e2e_request_latency_seconds"), Note: afterHandle},
			{Metric: metric.TimeToFirstToken, From: engine.From("time_to_first_token_seconds"), Note: afterHandle},
			{Metric: metric.InterTokenLatency, From: engine.From("iter_token_latency")},
			{Metric: metric.EnginePhaseDuration, Phase: phase.Queue.String(), From: engine.From("request_queue_time_seconds"), Note: afterHandle},
			engine.PhaseRule(phase.Prefill, "request_prefill_time_seconds"),
			engine.PhaseRule(phase.Decode, "request_decode_time_seconds"),
			{Metric: metric.RequestsRunning, From: engine.From("num_requests_running"), PerScheduler: true},
			// Under overload, most requests wait for a handle, outside the engine.
			{Metric: metric.RequestsWaiting, From: []engine.Source{
				{Name: "num_requests_waiting"},
				{Name: "num_api_requests_waiting", Slots: &engine.Source{Name: "num_api_requests_routed"}},
			}, Note: "Less what the second shows while a handle is free: those clients have left"},
			{
				Metric: metric.RequestsFinished,
				From: []engine.Source{
					{Name: "request_success_total", Match: engine.Match{"finished_reason": "ResponseType.FINISH"}, Outcome: metric.OutcomeSuccess},
					// A running total, although its type is gauge.
					{Name: "num_requests_failed", Outcome: metric.OutcomeError},
				},
				Note: "The engine counts cancelled requests with the errors",
			},
			{Metric: metric.KVCacheUtilization, From: engine.From("gpu_cache_usage_perc")},
			{Metric: metric.TokensInput, From: engine.From("prompt_tokens_total")},
			{Metric: metric.TokensOutput, From: engine.From("generation_tokens_total")},
			{Metric: metric.TokensCached, From: engine.From("cached_tokens_total"), Needs: "release 0.14.0 or later"},
		},
	}},
}

const afterHandle = "Leaves out the wait for an engine handle"
