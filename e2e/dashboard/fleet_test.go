//go:build e2e

package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// fleet is Compose's collector and Prometheus, with captured pages as engines.
// In each round every engine does again all that its page counts.
type fleet struct {
	testbed.Prometheus
	otlp   string
	rounds atomic.Int64
	// refusing makes the trace backend refuse prefill spans for good, while it takes the others.
	refusing atomic.Bool
}

func startFleet(t *testing.T) *fleet {
	t.Helper()
	f := &fleet{otlp: testbed.FreeAddress(t)}
	f.rounds.Store(1)
	own := func(name string) string { return read(t, "e2e", "dashboard", "testdata", name+".prom") }
	unified := strings.ReplaceAll(testbed.Page(t, "vllm"), "tiny-llama", "two-versions")
	coarse := regexp.MustCompile(`(?m)^.*le="(0\.75|1\.0|2\.5|5\.0)".*\n`).ReplaceAllString(unified, "")

	targets := fmt.Sprintf("[{name: gone, endpoint: %q}", testbed.FreeAddress(t))
	for _, e := range []struct{ name, role, page string }{
		{"vllm-prefill", "prefill", own("vllm-prefill")},
		{"vllm-decode", "decode", own("vllm-decode")},
		{"sglang-prefill", "", testbed.Page(t, "sglang-prefill")},
		{"sglang-decode", "", own("sglang-decode")},
		{"fine", "", unified},
		{"coarse", "", coarse},
		{"trtllm", "", testbed.Page(t, "tensorrt-llm")},
		{"trtllm-proxy", "", testbed.Page(t, "tensorrt-llm-proxy")},
		{"tgi", "", testbed.Page(t, "tgi")},
		{"triton", "", testbed.Page(t, "triton-tensorrt-llm")},
		{"dynamo-frontend", "", testbed.Page(t, "dynamo-frontend")},
		{"dynamo-worker", "", testbed.Page(t, "dynamo-worker")},
		{"llama", "", testbed.Page(t, "llama.cpp")},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprint(w, testbed.Multiplied(e.page, f.rounds.Load()))
		}))
		t.Cleanup(server.Close)
		targets += fmt.Sprintf(", {name: %s, role: %q, endpoint: %q}", e.name, e.role, server.URL)
	}

	backend, metrics, telemetry := testbed.FreeAddress(t), testbed.FreeAddress(t), testbed.FreeAddress(t)
	traces, err := consumer.NewTraces(func(_ context.Context, batch ptrace.Traces) error {
		if f.refusing.Load() && slices.ContainsFunc(testbed.Spans(batch), func(s testbed.Span) bool { return s.Attr(attr.Phase) == "prefill" }) {
			return status.Error(codes.InvalidArgument, "no")
		}
		return nil
	})
	require.NoError(t, err)
	testbed.ServeOTLP(t, backend, testbed.FreeAddress(t), traces, consumertest.NewNop())

	config := strings.NewReplacer(
		"/var/lib/phasetree", t.TempDir(), "jaeger:4317", backend, "0.0.0.0:4317", testbed.FreeAddress(t), "0.0.0.0:4318", f.otlp,
		"0.0.0.0:8889", metrics, "0.0.0.0, port: 8888", "127.0.0.1, port: "+testbed.Port(telemetry),
	).Replace(read(t, "deploy", "compose", "collector.yaml"))
	testbed.StartCollector(t, []string{"ENGINE=unused"}, "--config", testbed.WriteFile(t, "collector.yaml", config),
		"--config", testbed.WriteFile(t, "fleet.yaml", fmt.Sprintf(
			"{receivers: {inference: {collection_interval: 2s, targets: %s]}}, connectors: {phase_metrics: {interval: 1s, objectives: {ttft: 200ms, tpot: 50ms}}}}", targets)))
	f.Prometheus = testbed.StartPrometheus(t, strings.NewReplacer(
		"scrape_interval: 15s", "scrape_interval: 1s\n  evaluation_interval: 1s", "collector:8889", metrics, "collector:8888", telemetry,
		"alerts.yaml", testbed.Path(t, "dashboards", "alerts.yaml"),
	).Replace(read(t, "deploy", "compose", "prometheus.yml")))
	return f
}

// work does a round, and waits until Prometheus has it.
func (f *fleet) work(t *testing.T, round int64) {
	t.Helper()
	f.rounds.Store(round)
	batches := testbed.Batches(t, "vllm/pd.otlp.jsonl")
	spans := testbed.Spans(batches...)
	for _, span := range spans {
		id := span.TraceID()
		id[0] = byte(round)
		span.SetTraceID(id)
		resource := span.Resource.Resource().Attributes()
		server := map[any]string{"a": "vllm-prefill", "b": "vllm-decode"}[resource.AsRaw()[attr.ServiceInstanceID]]
		resource.PutStr(attr.Instance, server)
	}
	spans[0].Attributes().PutDouble(attr.LatencyQueue, -1) // so that a phase is skipped

	f.await(t, `count(up{phasetree_instance!=""} == 1) == 13`)
	require.NoError(t, testbed.Export(t.Context(), http.DefaultClient, "http://"+f.otlp, batches...))
	f.await(t, fmt.Sprint("sum(phasetree_requests_traced_total) == ", int64(len(spans))*round))
	f.await(t, "otelcol_exporter_queue_size == 0")
	f.await(t, fmt.Sprintf(`count(phasetree_tokens_output_total unless phasetree_tokens_output_total != %d * min_over_time(phasetree_tokens_output_total[1h]))
		== count(phasetree_tokens_output_total)`, round))
}

// await waits until an expression has a result.
func (f *fleet) await(t *testing.T, expr string) {
	t.Helper()
	testbed.Until(t, func(c *assert.CollectT) {
		result, err := f.Query(t.Context(), expr, time.Now())
		require.NoError(c, err)
		assert.NotEmpty(c, result, expr)
	})
}
