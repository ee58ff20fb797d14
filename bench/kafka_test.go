//go:build e2e

package bench

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
)

// gateway is a replica of the chart, with both ways to its processor. It takes
// the data directory, the backend, the broker, the topic and the pipelines of traces.
const gateway = `
extensions: {file_storage: {directory: %q}}
receivers:
  inference: {otlp: $OTLP}
  kafka: {brokers: [%[3]q], traces: {topics: [%[4]q]}, group_id: %[4]q, initial_offset: earliest, message_marking: {after: true}}
processors: {phasetree: {storage: file_storage}, phasetree/kafka: {redact_only: true}}
connectors: {phase_metrics: {}}
exporters:
  nop: {}
  otlp_grpc:
    endpoint: %[2]q
    tls: {insecure: true}
    retry_on_failure: {max_elapsed_time: 0}
    sending_queue: {storage: file_storage, sizer: bytes, queue_size: 1000000000, batch: {sizer: bytes, flush_timeout: 200ms, min_size: 500000, max_size: 4000000}}
  kafka:
    brokers: [%[3]q]
    traces: {topic: %[4]q}
    producer: {required_acks: -1, compression: zstd, max_message_bytes: 50000000}
    retry_on_failure: {max_elapsed_time: 0}
    sending_queue: {storage: file_storage, sizer: bytes, queue_size: 1000000000, batch: {sizer: bytes, flush_timeout: 200ms, min_size: 500000, max_size: 900000}}
service:
  extensions: [file_storage]
  pipelines:
    metrics: {receivers: [phase_metrics], exporters: [nop]}%[5]s`

const (
	direct = `
    traces: {receivers: [inference], processors: [phasetree], exporters: [otlp_grpc, phase_metrics]}`
	throughKafka = `
    traces/kafka: {receivers: [inference], processors: [phasetree/kafka], exporters: [kafka]}
    traces: {receivers: [kafka], processors: [phasetree], exporters: [otlp_grpc, phase_metrics]}`
)

// TestKafka sends each engine's requests all the way to a backend. The broker's CPU is not counted.
func TestKafka(t *testing.T) {
	broker := testbed.StartKafka(t, "")
	heading("CPU for a request through Kafka, in µs", "Engine", "Servers", "Without", "With", "Ratio")
	for _, engine := range engines() {
		for _, servers := range []int{16, 0} {
			topic := fmt.Sprint(engine, "-", servers)
			broker.CreateTopic(t, topic, 4)
			measure := func(pipelines string) float64 {
				backend, arrived := countingBackend(t)
				c := start(t, false, shippedGC, fmt.Sprintf(gateway, t.TempDir(), backend, broker.Plain, topic, pipelines))
				requests, spans := sendServers(t, c, engine, servers)
				testbed.Until(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, arrived.Load(), spans) })
				return c.finish(t, requests).micros
			}
			without, with := measure(direct), measure(throughKafka)
			fmt.Printf("| %s | %d | %.0f | %.0f | %.1f |\n", engine, servers, without, with, with/without)
		}
	}
}

// sendServers sends some 50,000 spans, in exports of one server each. With no servers, they name none.
func sendServers(t *testing.T, c *contender, engine string, servers int) (requests int, spans int64) {
	t.Helper()
	spec, send := workload.Spec{Engine: engine, First: 1, Requests: 1, Tokens: 20}, testbed.GRPCSender(t, c.grpc)
	spec.Requests = max(1, 512/spec.Batches(1 << 20)[0].SpanCount())
	for n := 0; spans < 50_000; n++ {
		td := spec.Batches(1 << 20)[0]
		for _, resource := range td.ResourceSpans().All() {
			if servers > 0 {
				resource.Resource().Attributes().PutStr(attr.Instance, fmt.Sprint("server-", n%servers))
			}
		}
		body, err := new(ptrace.ProtoMarshaler).MarshalTraces(td)
		require.NoError(t, err)
		require.NoError(t, send(t.Context(), body))
		spec.First, spans = spec.First+spec.Requests, spans+int64(td.SpanCount())
	}
	return spec.First - 1, spans
}

// countingBackend counts the engines' own spans.
func countingBackend(t *testing.T) (address string, arrived *atomic.Int64) {
	t.Helper()
	address, arrived = testbed.FreeAddress(t), new(atomic.Int64)
	count, err := consumer.NewTraces(func(_ context.Context, td ptrace.Traces) error {
		for _, s := range testbed.Spans(td) {
			if s.Scope.Scope().Name() != attr.Scope {
				arrived.Add(1)
			}
		}
		return nil
	})
	require.NoError(t, err)
	testbed.ServeOTLP(t, address, testbed.FreeAddress(t), count, consumertest.NewNop())
	return address, arrived
}
