package testbed

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Jaeger is a real Jaeger that keeps its traces in memory.
type Jaeger struct {
	// GRPC takes OTLP, as host:port. URL answers queries.
	GRPC, URL string
}

// StartJaeger starts a Jaeger that ends with the test.
func StartJaeger(tb testing.TB) Jaeger {
	tb.Helper()
	query := FreeAddress(tb)
	j := Jaeger{GRPC: FreeAddress(tb), URL: "http://" + query}
	config := WriteFile(tb, "jaeger.yaml", fmt.Sprintf(`
receivers:
  otlp: {protocols: {grpc: {endpoint: %q}}}
exporters:
  jaeger_storage_exporter: {trace_storage: traces}
extensions:
  jaeger_storage: {backends: {traces: {memory: {max_traces: 50000}}}}
  jaeger_query: {storage: {traces: traces}, http: {endpoint: %q}, grpc: {endpoint: %q}}
service:
  telemetry: {metrics: {level: none}}
  extensions: [jaeger_storage, jaeger_query]
  pipelines: {traces: {receivers: [otlp], exporters: [jaeger_storage_exporter]}}
`, j.GRPC, query, FreeAddress(tb)))
	// Else it traces its own queries, and sends them to whatever listens on port 4317.
	p := Start(tb, []string{"OTEL_TRACES_SAMPLER=always_off"}, Tool(tb, "jaeger"), "--config", config)
	tb.Cleanup(func() { p.Stop(os.Kill) }) // It has nothing to save.
	p.Await(tb, "Everything is ready", 1)
	return j
}

// Trace reads a trace back.
func (j Jaeger) Trace(ctx context.Context, id pcommon.TraceID) (ptrace.Traces, error) {
	body, err := Get(ctx, j.URL+"/api/v3/traces/"+id.String())
	if err != nil {
		return ptrace.Traces{}, err
	}
	var reply struct{ Result json.RawMessage }
	if err := json.Unmarshal(body, &reply); err != nil {
		return ptrace.Traces{}, err
	}
	return new(ptrace.JSONUnmarshaler).UnmarshalTraces(reply.Result)
}
