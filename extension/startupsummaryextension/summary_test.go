package startupsummaryextension

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap"
)

func TestSummary(t *testing.T) {
	for config, want := range map[string]string{
		`
receivers:
  inference: {otlp: {protocols: {grpc: {endpoint: "a:1", tls: {cert_file: c}}}}}
  inference_proxy/x: {endpoint: "a:2"}
  otlp: {protocols: {http: {endpoint: "unused:1"}}}
exporters: {prometheus: {endpoint: "a:3"}, file/record: {path: r.jsonl}}
service:
  pipelines:
    traces: {receivers: [inference, inference_proxy/x], processors: [phasetree/x], exporters: [file/record]}
    metrics: {receivers: [inference], exporters: [prometheus, file/record]}
`: `  Send traces to   https://a:1 (OTLP/gRPC)
  Point clients at http://a:2
  Recording to     r.jsonl
  Read metrics at  http://a:3/metrics
`,
		`service: {pipelines: {traces: {receivers: [inference], exporters: [waterfall]}}}`: `  Send traces to   http://localhost:4317 (OTLP/gRPC)
  Send traces to   http://localhost:4318 (OTLP/HTTP)
  No traces pipeline has the phasetree processor, so this collector adds no phases.
`,
	} {
		retrieved, err := confmap.NewRetrievedFromYAML([]byte(config))
		require.NoError(t, err)
		conf, err := retrieved.AsConf()
		require.NoError(t, err)
		assert.Equal(t, "\nphasetree is ready.\n"+want+"\n", summarize(conf))
	}
}
