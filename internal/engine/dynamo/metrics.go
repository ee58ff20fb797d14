package dynamo

import (
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var metrics = engine.Metrics{
	Port:     9090, // a worker's system port
	Dialects: []engine.Dialect{frontendSeries, workerSeries},
	Pod:      readPodLabels,
}

var frontendSeries = engine.Dialect{
	Prefixes:   []string{"dynamo_frontend_"},
	ModelLabel: "model",
	Rules: []engine.Rule{
		{Metric: metric.RequestDuration, From: engine.From("request_duration_seconds")},
		{Metric: metric.TimeToFirstToken, From: engine.From("time_to_first_token_seconds")},
		{Metric: metric.InterTokenLatency, From: engine.From("inter_token_latency_seconds")},
		{Metric: metric.RequestsRunning, From: engine.From("active_requests"), Note: "Includes requests that wait"},
		{Metric: metric.RequestsRunning, From: engine.From("inflight_requests")},
		// queued_requests includes those in prefill.
		{
			Metric: metric.RequestsWaiting, From: engine.From("router_queue_pending_requests"),
			Needs: "--router-mode kv on the frontend", Note: "The router's queue only",
		},
		{Metric: metric.RequestsFinished, From: []engine.Source{
			{Name: "requests_total", Label: "status", Value: "success", Outcome: metric.OutcomeSuccess},
			{Name: "requests_total", Label: "error_type", Value: "cancelled", Outcome: metric.OutcomeAborted},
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

// generateCalls leaves out a worker's housekeeping endpoints.
func generateCalls(name, outcome string) []engine.Source {
	return []engine.Source{{Name: name, Label: "dynamo_endpoint", Value: "generate", Outcome: outcome}}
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
