package dynamo

import (
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var metrics = engine.Metrics{
	Port:     9090, // a worker's system port
	Dialects: []engine.Dialect{frontendSeries, workerSeries, workerQueue},
	Pod:      readPodLabels,
}

var frontendSeries = engine.Dialect{
	Prefixes: []string{"dynamo_frontend_"},
	// DYN_METRICS_PREFIX changes the prefix.
	Marks:        []string{"queued_requests", "model_kv_cache_block_size", "model_migration_limit"},
	ModelLabel:   "model",
	Placeholders: []string{"unknown_model"}, // of requests for a model that it lacks
	Rules: []engine.Rule{
		{Metric: metric.RequestDuration, From: engine.From("request_duration_seconds")},
		{Metric: metric.TimeToFirstToken, From: engine.From("time_to_first_token_seconds")},
		{Metric: metric.InterTokenLatency, From: engine.From("inter_token_latency_seconds")},
		{Metric: metric.RequestsRunning, From: pastFirstToken("active_requests"), Note: "Those past their first token"},
		{Metric: metric.RequestsRunning, From: pastFirstToken("inflight_requests")},
		// router_queue_pending_requests stays 0 without a threshold, and never sees the workers' queues.
		{Metric: metric.RequestsWaiting, From: engine.From("queued_requests"), Note: "All before their first token, so also those in prefill"},
		{Metric: metric.RequestsFinished, From: []engine.Source{
			{Name: "requests_total", Match: engine.Match{"status": "success"}, Outcome: metric.OutcomeSuccess},
			{Name: "requests_total", Match: engine.Match{"error_type": "cancelled"}, Outcome: metric.OutcomeAborted},
			{Name: "requests_total", Match: engine.Match{"error_type": "overload"}, Outcome: metric.OutcomeRejected},
			{Name: "requests_total", Outcome: metric.OutcomeError},
		}},
		{Metric: metric.TokensInput, From: engine.From("input_sequence_tokens_sum")},
		{Metric: metric.TokensOutput, From: engine.From("output_tokens_total")},
		{Metric: metric.TokensCached, From: engine.From("cached_tokens_sum")},
	},
}

var workerSeries = engine.Dialect{
	Prefixes:   []string{"dynamo_component_"},
	ModelLabel: "model",
	RoleLabel:  "dynamo_component",
	Outer:      true,
	Hosts:      true,
	Rules: []engine.Rule{
		{Metric: metric.RequestDuration, From: generateCalls("request_duration_seconds", "")},
		{Metric: metric.RequestsRunning, From: generateCalls("inflight_requests", "")},
		{Metric: metric.RequestsFinished, From: generateCalls("requests_total", metric.OutcomeUnknown)},
		{Metric: metric.KVCacheUtilization, From: engine.From("gpu_cache_usage_percent"), Needs: "a worker as the target"},
	},
}

// workerQueue lies ahead of the engine's own.
var workerQueue = engine.Dialect{
	Prefixes: []string{"dynamo_request_"},
	Outer:    true,
	Hosts:    true,
	Rules: []engine.Rule{{
		Metric: metric.RequestsWaiting, From: engine.From("queue"), Adds: true,
		Note: "On a worker, added to what its engine shows",
	}},
}

func pastFirstToken(inFlight string) []engine.Source {
	return []engine.Source{{Name: inFlight}, {Name: "queued_requests", Subtract: true}}
}

// generateCalls leaves out a worker's housekeeping endpoints.
func generateCalls(name, outcome string) []engine.Source {
	return []engine.Source{{Name: name, Match: engine.Match{"dynamo_endpoint": "generate"}, Outcome: outcome}}
}

func readPodLabels(labels map[string]string) (serves, itself bool, role phase.Role) {
	component := labels["nvidia.com/dynamo-component-type"]
	role, ok := phase.ParseRole(component)
	if !ok {
		role, _ = phase.ParseRole(labels["nvidia.com/dynamo-sub-component-type"])
	}
	itself = component == "frontend"
	return itself || ok || component == "worker", itself, role
}
