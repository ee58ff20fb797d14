//go:build e2e

package dashboard

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

type board struct {
	Panels []struct {
		Title   string
		Targets []struct {
			Expr     string
			Exemplar bool
		}
	}
	Templating struct {
		List []struct{ Name, Type, Query string }
	}
}

// view is the dashboard over a window that holds exactly one round.
type view struct {
	*fleet
	board
	end    time.Time
	window time.Duration
}

// expand does to a query what Grafana does, with every variable at All.
func (v view) expand(expr string) string {
	return strings.NewReplacer("$__rate_interval", model.Duration(v.window).String(), "$__range", "1h",
		"$cluster", ".*", "$namespace", ".*", "$engine", ".*", "$model", ".*", "$pod", ".*", "$phase", ".*").Replace(expr)
}

func (v view) query(t *testing.T, expr string) model.Vector {
	t.Helper()
	result, err := v.Query(t.Context(), v.expand(expr), v.end)
	require.NoError(t, err)
	return result
}

// value is that of the one line with some labels, in a panel's nth query.
func (v view) value(t *testing.T, title string, n int, labels model.LabelSet) float64 {
	t.Helper()
	for _, panel := range v.Panels {
		if panel.Title == title {
			lines := slices.DeleteFunc(v.query(t, panel.Targets[n].Expr), func(s *model.Sample) bool {
				return !model.LabelSet(s.Metric).Merge(labels).Equal(model.LabelSet(s.Metric))
			})
			require.Len(t, lines, 1, "%s %s", title, labels)
			return float64(lines[0].Value)
		}
	}
	require.FailNow(t, "no such panel", title)
	return 0
}

func TestDashboard(t *testing.T) {
	v := view{fleet: startFleet(t)}
	require.NoError(t, json.Unmarshal([]byte(read(t, "dashboards", "phasetree.json")), &v.board))
	v.work(t, 1)
	start := time.Now()
	v.await(t, "count_over_time(phasetree_requests_traced_total[1h]) > 15")
	v.work(t, 2)
	v.end = time.Now()
	v.window = v.end.Sub(start).Truncate(time.Millisecond)

	t.Run("every query has data", func(t *testing.T) {
		for _, panel := range v.Panels {
			for _, target := range panel.Targets {
				result := v.query(t, target.Expr)
				assert.NotEmpty(t, result, "%s: %s", panel.Title, target.Expr)
				for _, sample := range result {
					assert.False(t, math.IsNaN(float64(sample.Value)) || math.IsInf(float64(sample.Value), 0), "%s: %s", panel.Title, sample)
				}
			}
		}
		for _, expr := range captured("(?s)```promql\n(.*?)```", read(t, "docs", "on-call.md")) {
			assert.NotEmpty(t, v.query(t, expr), expr)
		}
	})

	t.Run("every variable has values", func(t *testing.T) {
		for _, variable := range v.Templating.List {
			// These engines are no pods. The chart's tests cover those two.
			if variable.Type == "query" && variable.Name != "cluster" && variable.Name != "namespace" {
				selector, label := captured(`\((.*), \w+\)$`, variable.Query)[0], captured(`(\w+)\)$`, variable.Query)[0]
				values, err := testbed.PrometheusAPI[[]string](t.Context(), v.Prometheus, "label/"+label+"/values", url.Values{"match[]": {v.expand(selector)}})
				require.NoError(t, err)
				assert.NotEmpty(t, values, variable.Query)
			}
		}
	})

	t.Run("exemplars name traces", func(t *testing.T) {
		var ids []string
		for _, panel := range v.Panels {
			if len(panel.Targets) > 0 && panel.Targets[0].Exemplar {
				series, err := testbed.PrometheusAPI[[]struct {
					Exemplars []struct{ Labels map[string]string }
				}](t.Context(), v.Prometheus, "query_exemplars", url.Values{"query": {v.expand(panel.Targets[0].Expr)}})
				require.NoError(t, err)
				for _, s := range series {
					ids = append(ids, s.Exemplars[0].Labels["trace_id"])
				}
			}
		}
		require.NotEmpty(t, ids)
		capture := read(t, "internal", "engine", "vllm", "testdata", "pd.otlp.jsonl")
		for _, id := range ids {
			require.Len(t, id, 32)
			assert.Contains(t, capture, id[2:]) // The first byte is the round.
		}
	})

	t.Run("a disaggregated request counts once", func(t *testing.T) {
		for _, c := range []struct {
			engine, model           model.LabelValue
			requests, input, output float64
		}{
			{"vllm", "tiny-llama", 124, 73066, 5380},
			{"sglang", "Qwen/Qwen3-8B", 2, 3248, 32},
		} {
			of := model.LabelSet{"phasetree_engine": c.engine, "gen_ai_request_model": c.model}
			// rate() extrapolates to the window's edges. Counting twice would be 100% off.
			const tolerance = 0.25
			assert.InEpsilon(t, c.requests, v.value(t, "Requests per second", 0, of)*v.window.Seconds(), tolerance)
			assert.InEpsilon(t, c.input, v.value(t, "Tokens per second", 0, of)*v.window.Seconds(), tolerance)
			assert.InEpsilon(t, c.input/c.requests, v.value(t, "Prompt tokens per request", 0, of), 1e-6)
			assert.InEpsilon(t, c.output/c.requests, v.value(t, "Output tokens per request", 0, of), 1e-6)
		}
		frontend := model.LabelSet{"phasetree_engine": "dynamo"}
		assert.InEpsilon(t, 40, v.value(t, "Requests per second", 0, frontend)*v.window.Seconds(), 0.25, "the worker counts them too")
		alone := v.value(t, "Slowest pods to the last token, p95", 0, model.LabelSet{"phasetree_instance": "dynamo-frontend"})
		assert.InEpsilon(t, alone, v.value(t, "Request duration, p95", 0, frontend), 1e-6)
	})

	t.Run("buckets that differ are not added", func(t *testing.T) {
		// Both pods saw the same requests, so together they must read as the coarser does alone.
		alone := v.value(t, "Slowest pods to the first token, p95", 0, model.LabelSet{"phasetree_instance": "coarse"})
		assert.InEpsilon(t, alone, v.value(t, "Time to first token, p95", 0, model.LabelSet{"gen_ai_request_model": "two-versions"}), 1e-6)
	})

	t.Run("what went wrong shows", func(t *testing.T) {
		assert.InDelta(t, 1, v.value(t, "Targets up and down", 1, model.LabelSet{"phasetree_instance": "gone"}), 0)
		assert.Zero(t, v.value(t, "Share of requests traced", 0, model.LabelSet{"phasetree_engine": "tgi"}))
		traced := float64(len(testbed.Spans(testbed.Batches(t, "vllm/pd.otlp.jsonl")...)))
		assert.InEpsilon(t, traced/(2*124+2*242), v.value(t, "Share of requests traced", 0, model.LabelSet{"phasetree_engine": "vllm"}), 0.01)
		assert.Positive(t, v.value(t, "Phases skipped per second", 0, model.LabelSet{"reason": "invalid_duration"}))
		v.await(t, `ALERTS{alertname="PhasetreeTargetDown", phasetree_instance="gone"}`)

		const refused = `ALERTS{alertname="PhasetreeExportsRefused", alertstate="firing"}`
		assert.Empty(t, v.query(t, refused))
		v.refusing.Store(true)
		require.NoError(t, testbed.Export(t.Context(), http.DefaultClient, "http://"+v.otlp, testbed.Batches(t, "vllm/basic.otlp.jsonl")...))
		v.await(t, refused)
	})

	t.Run("every metric named exists", func(t *testing.T) {
		names, err := testbed.PrometheusAPI[[]string](t.Context(), v.Prometheus, "label/__name__/values", nil)
		require.NoError(t, err)
		// Some of these appear only with their first event.
		for _, component := range []string{"processor/phasetreeprocessor", "receiver/inferencereceiver", "receiver/inferenceproxyreceiver", "extension/otlpgateextension"} {
			names = append(names, captured(`### (otelcol_\w+)`, read(t, component, "documentation.md"))...)
		}
		names = append(names, "otelcol_exporter_send_failed_spans", "otelcol_exporter_enqueue_failed_spans", "otelcol_kafka_receiver_")
		used := fmt.Sprint(v.Panels, read(t, "dashboards", "alerts.yaml"))
		assert.Subset(t, names, captured(`\b(otelcol_\w+|(?:phasetree|gen_ai)_\w+_(?:total|bucket|count|sum|ratio))\b`, used))
	})
}
