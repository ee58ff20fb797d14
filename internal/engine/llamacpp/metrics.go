package llamacpp

import (
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/metric"
)

var metrics = engine.Metrics{
	Model:      &engine.ModelQuery{Path: "v1/models", Read: onlyModel},
	NewFetcher: func() engine.Fetcher { return new(fetcher) },
	Dialects: []engine.Dialect{{
		Prefixes:   []string{"llamacpp_"},
		ModelLabel: modelLabel,
		Rules: []engine.Rule{
			{Metric: metric.RequestsRunning, From: engine.From("requests_processing"), PerScheduler: true},
			{Metric: metric.RequestsWaiting, From: engine.From("requests_deferred")},
			{Metric: metric.KVCacheUtilization, From: engine.From("kv_cache_usage_ratio"), Needs: "an old build; newer ones dropped it"},
			{
				Metric: metric.TokensInput, From: engine.From("prompt_tokens_total", "prompt_tokens_cached_total"),
				Note: "Leaves out cached tokens in builds that lack the second counter",
			},
			{Metric: metric.TokensOutput, From: engine.From("tokens_predicted_total"), Note: "Leaves out cancelled streams"},
			{Metric: metric.TokensCached, From: engine.From("prompt_tokens_cached_total"), Needs: "a build after 9222"},
		},
	}},
}

func onlyModel(reply []byte) string {
	if models := engine.ModelsIn(reply); len(models) == 1 {
		return models[0]
	}
	return ""
}
