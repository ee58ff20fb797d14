package triton

import (
	"regexp"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/metric"
)

const needsCustomMetrics = `the vLLM backend, with the parameter REPORT_CUSTOM_METRICS set to "true" in config.pbtxt`

var metrics = engine.Metrics{
	Port:     8002,
	Dialects: []engine.Dialect{vllmBackend, tensorRTBackend, tensorRTTokens, core},
}

var vllmBackend = engine.Dialect{
	Prefixes:   []string{"vllm_"},
	Requires:   []string{"model", "version"},
	ModelLabel: "model",
	// The backend takes each request at once, and shows no queue of its own.
	Hides: []*metric.Def{metric.RequestsWaiting},
	Rules: []engine.Rule{
		{Metric: metric.RequestDuration, From: engine.From("e2e_request_latency_seconds"), Needs: needsCustomMetrics},
		{Metric: metric.TimeToFirstToken, From: engine.From("time_to_first_token_seconds")},
		{Metric: metric.InterTokenLatency, From: engine.From("time_per_output_token_seconds"), Needs: needsCustomMetrics},
		// Triton's own counter takes the hand-off to vLLM for a success.
		{Metric: metric.RequestsFinished, From: []engine.Source{{Name: "e2e_request_latency_seconds_count", Outcome: metric.OutcomeUnknown}}},
		{Metric: metric.TokensInput, From: engine.From("prompt_tokens_total"), Needs: needsCustomMetrics},
		{Metric: metric.TokensOutput, From: engine.From("generation_tokens_total"), Needs: needsCustomMetrics},
	},
}

const needsTensorRT = "the TensorRT-LLM backend"

var tensorRTBackend = engine.Dialect{
	Prefixes:   []string{"nv_trt_llm_"},
	ModelLabel: "model",
	Rules: []engine.Rule{
		{Metric: metric.RequestsRunning, From: engine.Where("request_metrics", "request_type", "scheduled"), Needs: needsTensorRT},
		{Metric: metric.RequestsWaiting, From: engine.Where("request_metrics", "request_type", "waiting"), Needs: needsTensorRT},
		{Metric: metric.KVCacheUtilization, From: engine.Where("kv_cache_block_metrics", "kv_cache_block_type", "fraction"), Needs: needsTensorRT},
	},
}

var tensorRTTokens = engine.Dialect{
	Prefixes:   []string{"nv_llm_"},
	ModelLabel: "model",
	Rules: []engine.Rule{
		{Metric: metric.TokensInput, From: engine.From("input_token_len_sum"), Needs: needsTensorRT},
		{Metric: metric.TokensOutput, From: engine.From("output_token_len_sum"), Needs: needsTensorRT},
	},
}

// core has series for every model, and does not tell which call which. Each
// request passes one LLM, so the usual names of the models around it are left out.
var core = engine.Dialect{
	Prefixes:   []string{"nv_inference_"},
	ModelLabel: "model",
	Steps:      regexp.MustCompile(`(?i)^(pre|post)$|(pre|post)[-_]?proc|tokeniz|ensemble|(^|[-_])bls($|[-_])|^multimodal_encoders$`),
	Outer:      true,
	Rules: []engine.Rule{
		{
			Metric: metric.TimeToFirstToken, From: engine.From("first_response_histogram_ms"), PerUnit: 1000,
			Needs: "--metrics-config histogram_latencies=true", Note: "For a request that is not streamed, its whole time",
		},
		{
			Metric: metric.RequestsWaiting, From: engine.From("pending_request_count"),
			Note: "Triton's own queue. Left out for a model with the vLLM backend's series, which queues inside",
		},
		{
			Metric: metric.RequestsFinished,
			From: []engine.Source{
				{Name: "request_success", Outcome: metric.OutcomeUnknown},
				{Name: "request_failure", Match: engine.Match{"reason": "CANCELED"}, Outcome: metric.OutcomeAborted, Unreliable: true},
				{Name: "request_failure", Match: engine.Match{"reason": "REJECTED"}, Outcome: metric.OutcomeRejected, Unreliable: true},
				{Name: "request_failure", Outcome: metric.OutcomeError, Unreliable: true},
			},
			Note: "What Triton calls a success is unknown, since it includes errors in responses, and cancellations",
		},
	},
}
