package tgi

import (
	"encoding/json"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var metrics = engine.Metrics{
	Model: &engine.ModelQuery{Path: "info", Read: modelInInfo},
	Dialects: []engine.Dialect{{
		Prefixes: []string{"tgi_"},
		// request_mean_time_per_token_duration includes the prefill, so it is no
		// time per output token. The batch histograms are not per request.
		Rules: []engine.Rule{
			{Metric: metric.RequestDuration, From: engine.From("request_duration"), Note: "Successes only"},
			engine.PhaseRule(phase.Queue, "request_queue_duration"),
			engine.PhaseRule(phase.Inference, "request_inference_duration"),
			{Metric: metric.RequestsRunning, From: engine.From("batch_current_size"), PerScheduler: true},
			{Metric: metric.RequestsWaiting, From: engine.From("queue_size")},
			{Metric: metric.RequestsFinished, From: []engine.Source{
				{Name: "request_success", Outcome: metric.OutcomeSuccess},
				{Name: "request_failure", Match: engine.Match{"err": "dropped"}, Outcome: metric.OutcomeAborted},
				{Name: "request_failure", Match: engine.Match{"err": "overloaded"}, Outcome: metric.OutcomeRejected},
				{Name: "request_failure", Outcome: metric.OutcomeError},
			}},
			{Metric: metric.TokensInput, From: engine.From("request_input_length_sum")},
			{Metric: metric.TokensOutput, From: engine.From("request_generated_tokens_sum")},
		},
	}},
}

func modelInInfo(reply []byte) string {
	var info struct {
		Model string `json:"model_id"`
	}
	if json.Unmarshal(reply, &info) != nil {
		return ""
	}
	return info.Model
}
