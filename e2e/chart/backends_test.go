//go:build e2e

package chart

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/e2e/internal/kube"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestTLSAndTokens(t *testing.T) {
	c, secrets, backend := kube.Start(t), kube.NewCredentials(t), testbed.StartBackend(t)
	c.AddNamespace(t, "llm", nil)
	e := addEngine(t, c, "llm", "vllm", 0, kube.Token)

	// A second collector guards the backend.
	guard := testbed.FreeAddress(t)
	testbed.StartCollector(t, nil, "--config", testbed.WriteFile(t, "guard.yaml", fmt.Sprintf(`
extensions:
  bearertokenauth: {token: %q}
receivers:
  otlp: {protocols: {grpc: {endpoint: %q, auth: {authenticator: bearertokenauth}, tls: {cert_file: %[3]q, client_ca_file: %[3]q, key_file: %q}}}}
exporters:
  otlp_grpc: {endpoint: %q, tls: {insecure: true}}
service:
  telemetry: {metrics: {level: none}}
  extensions: [bearertokenauth]
  pipelines: {traces: {receivers: [otlp], exporters: [otlp_grpc]}}
`, kube.Token, guard, secrets.File("tls.crt"), secrets.File("tls.key"), backend.GRPC)))

	r, _ := c.Install(t, "llm", "phasetree", kube.Example(t, "tls"),
		kube.Values(t, "{replicas: 1, traces: {endpoint: 'https://%s'}, metrics: {intervalSeconds: 1}}", guard))
	pods := c.Run(t, r, secrets)
	awaitEachScrapedOnce(t, pods, []engine{e})

	url, spans := "https://"+pods[0].Address("otlp-http"), e.spans(t, 0)
	anonymous := secrets.TLS.Clone()
	anonymous.Certificates = nil
	require.Error(t, testbed.Export(t.Context(), e.client(anonymous, kube.Token), url, spans...))
	require.ErrorContains(t, testbed.Export(t.Context(), e.client(secrets.TLS, "wrong"), url, spans...), "401")
	require.NoError(t, testbed.Export(t.Context(), e.client(secrets.TLS, kube.Token), url, spans...))
	testbed.Until(t, func(c *assert.CollectT) {
		assert.Equal(c, 4*len(testbed.Spans(spans...)), backend.Traces.SpanCount(), "each request and its three phases")
	})
}

func TestPushedMetrics(t *testing.T) {
	c, backend := kube.Start(t), testbed.StartBackend(t)
	c.AddNamespace(t, "llm", nil)
	e := addEngine(t, c, "llm", "vllm", 0, "")
	run := func(t *testing.T, flags ...string) {
		t.Helper()
		r, _ := c.Install(t, "llm", "phasetree", append(flags, "--set=metrics.intervalSeconds=1")...)
		for i, pod := range c.Run(t, r, kube.NewCredentials(t)) {
			require.NoError(t, testbed.Export(t.Context(), e.client(nil, ""), "http://"+pod.Address("otlp-http"), e.spans(t, byte(i))...))
		}
	}

	t.Run("OTLP", func(t *testing.T) {
		run(t, kube.Example(t, "otlp-metrics"),
			kube.Values(t, "{traces: {endpoint: 'http://%[1]s/v1/traces'}, metrics: {endpoint: 'http://%[1]s'}}", backend.HTTP))
		testbed.Until(t, func(c *assert.CollectT) {
			var names []string
			for _, sample := range testbed.Samples(backend.Metrics.AllMetrics()...) {
				names = append(names, sample.Metric.Name())
			}
			assert.Subset(c, names, []string{"up", "vllm:num_requests_running", "phasetree.phase.duration", "otelcol_exporter_sent_spans"})
			assert.Positive(c, backend.Traces.SpanCount())
		})
	})

	t.Run("remote write", func(t *testing.T) {
		prometheus := testbed.StartPrometheus(t, "")
		run(t, kube.Example(t, "minimal"),
			kube.Values(t, "{traces: {endpoint: 'http://%s'}, metrics: {mode: remoteWrite, endpoint: %s/api/v1/write}}", backend.GRPC, prometheus.URL))
		const ours = ` and on (job, instance) otelcol_inference_targets`
		for expr, series := range map[string]int{
			"up":                                   1,
			"phasetree_kv_cache_utilization_ratio": 1,
			"phasetree_requests_traced_total":      2,
			`{__name__=~"otelcol_exporter_sent_spans(_total)?"}` + ours:                                2,
			`otelcol_exporter_queue_size{data_type="traces"} / otelcol_exporter_queue_capacity` + ours: 2,
		} {
			testbed.Until(t, func(c *assert.CollectT) {
				result, err := prometheus.Query(t.Context(), expr, time.Now())
				require.NoError(c, err)
				assert.Len(c, result, series, expr)
			})
		}
	})
}

func TestDynamoRecords(t *testing.T) {
	c, backend := kube.Start(t), testbed.StartBackend(t)
	c.AddNamespace(t, "llm", nil)
	r, _ := c.Install(t, "llm", "phasetree", kube.Example(t, "dynamo"), kube.Values(t, "{replicas: 1, traces: {endpoint: 'http://%s'}}", backend.GRPC))
	url := "http://" + c.Run(t, r, kube.NewCredentials(t))[0].Address("otlp-http")
	for _, line := range testbed.Lines(t, "dynamo/request-trace.otlp-logs.jsonl") {
		require.NoError(t, testbed.Post(t.Context(), http.DefaultClient, url+"/v1/logs", "application/json", line))
	}
	testbed.Until(t, func(c *assert.CollectT) {
		var phases []string
		for _, span := range testbed.Spans(backend.Traces.AllTraces()...) {
			phases = append(phases, span.Attr(attr.Phase))
		}
		assert.Subset(c, phases, []string{"queue", "prefill", "decode"})
	})
}
