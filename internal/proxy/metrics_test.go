package proxy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/proxy/report"
)

func meter(tb testing.TB, all ...exchange) pmetric.Metrics {
	tb.Helper()
	m := report.NewMeter("test")
	for _, x := range all {
		m.Observe(replay(tb, x, whole))
	}
	return m.Collect(epoch)
}

// points shows each series as a counter's value, or a histogram's count and sum.
func points(metrics pmetric.Metrics) map[string]string {
	found := map[string]string{}
	for _, m := range metrics.ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().All() {
		name := func(attrs pcommon.Map) string {
			parts := []string{m.Name()}
			for _, key := range []string{attr.Model, attr.Phase, attr.Outcome} {
				if v, ok := attrs.Get(key); ok {
					parts = append(parts, v.Str())
				}
			}
			return strings.Join(parts, " ")
		}
		if m.Type() == pmetric.MetricTypeSum {
			for _, p := range m.Sum().DataPoints().All() {
				found[name(p.Attributes())] = fmt.Sprint(p.IntValue())
			}
			continue
		}
		for _, p := range m.Histogram().DataPoints().All() {
			found[name(p.Attributes())] = fmt.Sprintf("%d, %.2fs", p.Count(), p.Sum())
		}
	}
	return found
}

func TestOllamaGetsEveryRequestMetric(t *testing.T) {
	assert.Equal(t, map[string]string{
		"gen_ai.server.request.duration tiny":          "1, 4.04s",
		"gen_ai.server.time_to_first_token tiny":       "1, 3.97s",
		"gen_ai.server.time_per_output_token tiny":     "1, 0.01s",
		"phasetree.inter_token_latency tiny":           "11, 0.08s",
		"phasetree.engine.phase.duration tiny load":    "1, 0.00s",
		"phasetree.engine.phase.duration tiny queue":   "1, 3.75s",
		"phasetree.engine.phase.duration tiny prefill": "1, 0.21s",
		"phasetree.engine.phase.duration tiny decode":  "1, 0.08s",
		"phasetree.requests.finished tiny success":     "1",
		"phasetree.requests.finished tiny aborted":     "1",
		"phasetree.requests.finished tiny error":       "1",
		"phasetree.requests.finished error":            "1",
		"phasetree.tokens.input tiny":                  "320",
		"phasetree.tokens.output tiny":                 "12",
	}, points(meter(t,
		captured(t, "ollama", "queue-waiter-stream"), captured(t, "ollama", "cancel-stream"), captured(t, "ollama", "cold-burst-2"),
		captured(t, "ollama", "unknown-model"), captured(t, "ollama", "load-only"))))
}

func TestAQueueIsNeverCountedAsPrefill(t *testing.T) {
	got := points(meter(t, captured(t, "ollama", "queue-waiter-v1-stream")))
	assert.Equal(t, "1, 4.37s", got["gen_ai.server.time_to_first_token tiny"])
	assert.NotContains(t, got, "phasetree.engine.phase.duration tiny prefill")
}

func TestNoFirstTokenTimeWhereAWaitMayHide(t *testing.T) {
	x := captured(t, "ollama", "reload-holder")
	assert.Equal(t, "1, 0.23s", points(meter(t, x))["gen_ai.server.time_to_first_token tiny"])
	assert.NotContains(t, points(meter(t, x.with(crowd))), "gen_ai.server.time_to_first_token tiny")
}

func TestNoTwinOfAScrapedMetric(t *testing.T) {
	got := points(meter(t, exchanges(t, "llama.cpp")...))
	assert.Contains(t, got, "gen_ai.server.request.duration tiny")
	for name := range got {
		assert.NotContains(t, name, "phasetree.tokens.")
	}
	assert.Empty(t, points(meter(t, exchanges(t, "lmdeploy")...)))
}

func TestANewModelOnEveryRequestIsCapped(t *testing.T) {
	const requests = 3000
	var all []exchange
	for i := range requests {
		all = append(all, constructed(chat, unary, chunk{ms, fmt.Sprintf(`{"model":"m%d"}`, i)}))
	}
	got := points(meter(t, all...))
	assert.Len(t, got, 2002)
	assert.Equal(t, "2000", got["phasetree.requests.finished success"], "what finds no room is still counted")
}
