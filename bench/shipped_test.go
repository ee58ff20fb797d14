//go:build e2e

package bench

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// onFreePorts is laid over config/jaeger.yaml.
const onFreePorts = `
receivers: {inference: {otlp: $OTLP, targets: []}}
exporters: {prometheus: {endpoint: %q}}
extensions: {health_check: {endpoint: %q}}`

// stockDelivery is laid over a stock config. It takes the data directory, the backend, and the further processors and exporters of traces.
const stockDelivery = `
extensions: {file_storage: {directory: %q}}
processors: {memory_limiter: {check_interval: 250ms, limit_mib: 1024}}
exporters:
  otlp_grpc:
    endpoint: %q
    tls: {insecure: true}
    sending_queue: {storage: file_storage, sizer: bytes, queue_size: 1073741824, batch: {sizer: bytes, flush_timeout: 200ms, min_size: 500000, max_size: 4000000}}
service:
  extensions: [file_storage]
  pipelines: {traces: {processors: [memory_limiter%s], exporters: [otlp_grpc%s]}}`

// TestAsShipped sends requests from 16 servers through the queue on disk to a backend, with gzip.
func TestAsShipped(t *testing.T) {
	heading("config/jaeger.yaml, against a stock gateway with its queue on disk", "Engine", "Stock does", "Stock µs per request", "Ours", "Faster")
	for _, engine := range engines() {
		base, processor, connector, does := passThrough, "", "", "passes spans on"
		if engine == "vllm" {
			base, processor, connector, does = nearest(), ", transform", ", signal_to_metrics", "attributes and histograms"
		}
		const rounds = 3
		var stock, shipped float64
		for range rounds {
			backend, arrived := countingBackend(t)
			under := testbed.WriteFile(t, "base.yaml", strings.ReplaceAll(base, "$OTLP", "{}"))
			config := "receivers: {otlp: $OTLP}" + fmt.Sprintf(stockDelivery, t.TempDir(), backend, processor, connector)
			stock += deliver(t, start(t, true, equalGC, config, "--config", under), engine, arrived) / rounds

			backend, arrived = countingBackend(t)
			env := append([]string{"JAEGER_ENDPOINT=http://" + backend, "PHASETREE_DATA=" + t.TempDir()}, equalGC...)
			config = fmt.Sprintf(onFreePorts, testbed.FreeAddress(t), testbed.FreeAddress(t))
			shipped += deliver(t, start(t, false, env, config, "--config", testbed.Path(t, "config", "jaeger.yaml")), engine, arrived) / rounds
		}
		fmt.Printf("| %s | %s | %.0f | %.0f | %.2f× |\n", engine, does, stock, shipped, stock/shipped)
	}
}

// deliver gives the µs of CPU for a request, once all have arrived.
func deliver(t *testing.T, c *contender, engine string, arrived *atomic.Int64) float64 {
	t.Helper()
	requests, spans := sendServers(t, c, engine, 16)
	testbed.Until(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, arrived.Load(), spans) })
	return c.finish(t, requests).micros
}
