//go:build e2e

package bench

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
)

const (
	ours = `
receivers: {inference: {otlp: $OTLP}}
processors: {phasetree: {}}
connectors: {phase_metrics: {}}
exporters: {nop: {}}
service:
  pipelines:
    traces: {receivers: [inference], processors: [phasetree], exporters: [nop, phase_metrics]}
    metrics: {receivers: [phase_metrics], exporters: [nop]}`

	passThrough = `
receivers: {otlp: $OTLP}
exporters: {nop: {}}
service: {pipelines: {traces: {receivers: [otlp], exporters: [nop]}}}`
)

// nearest is as close as stock components come. They cannot make spans, so they
// give only the request's attributes and three histograms.
func nearest() string {
	var statements, histograms strings.Builder
	for _, name := range []string{"time_in_queue", "time_in_model_prefill", "time_in_model_decode"} {
		value := fmt.Sprintf(`span.attributes["gen_ai.latency.%s"]`, name)
		fmt.Fprintf(&statements, "\n          - set(span.attributes[\"%s.share\"], %s / span.attributes[\"gen_ai.latency.e2e\"])", name, value)
		fmt.Fprintf(&histograms, `
      - {name: %s, description: %[1]s, conditions: ['span.name == "llm_request"'], attributes: [{key: phasetree.engine}],
         histogram: {value: '%s', buckets: [0.001, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600]}}`, name, value)
	}
	return `
receivers: {otlp: $OTLP}
processors:
  transform:
    trace_statements:
      - conditions: ['span.name == "llm_request"']
        statements:
          - set(span.attributes["phasetree.engine"], "vllm")
          - set(span.attributes["phasetree.request.id"], span.attributes["gen_ai.request.id"])
          - set(span.attributes["gen_ai.usage.input_tokens"], span.attributes["gen_ai.usage.prompt_tokens"])
          - set(span.attributes["gen_ai.usage.output_tokens"], span.attributes["gen_ai.usage.completion_tokens"])` + statements.String() + `
connectors:
  signal_to_metrics:
    spans:` + histograms.String() + `
exporters: {nop: {}}
service:
  pipelines:
    traces: {receivers: [otlp], processors: [transform], exporters: [nop, signal_to_metrics]}
    metrics: {receivers: [signal_to_metrics], exporters: [nop]}`
}

// job is a stream of requests that are all new.
type job struct {
	engine, protocol string
	tokens, batch    int
	senders          int
	// turn is how long each contender is sent to at a time.
	turn time.Duration
}

const (
	turns = 4
	turn  = 250 * time.Millisecond
)

// exports makes a few full batches. It gives none if they would exceed the protocol's limit.
func (j job) exports() (exports []workload.Encoded, requests int) {
	spans := workload.Spec{Engine: j.engine, Requests: 1, Tokens: j.tokens}.Batches(1 << 20)[0]
	requests = max(1, 4*j.batch/spans.SpanCount())
	limit := map[string]int{"grpc": 4 << 20, "http": 20 << 20}[j.protocol]
	if workload.Encode(spans)[0].Size()*j.batch/spans.SpanCount() > limit {
		return nil, 0
	}
	return workload.Encode(workload.Spec{Engine: j.engine, First: 1, Requests: requests, Tokens: j.tokens}.Batches(j.batch)...), requests
}

// race sends to the contenders in turns, so that a change in the machine's speed hits all alike.
func (j job) race(t *testing.T, exports []workload.Encoded, requests int, contenders ...*contender) []cost {
	t.Helper()
	rounds, senders := make([]atomic.Uint64, len(contenders)), make([]testbed.Sender, len(contenders))
	for i, c := range contenders {
		if senders[i] = testbed.HTTPSender(t, c.http); j.protocol == "grpc" {
			senders[i] = testbed.GRPCSender(t, c.grpc)
		}
	}
	for n := range turns * len(contenders) {
		i, until := n%len(contenders), time.Now().Add(j.turn)
		var sending sync.WaitGroup
		for range j.senders {
			sending.Go(func() {
				for time.Now().Before(until) {
					round := rounds[i].Add(1)
					for _, export := range exports {
						if !assert.NoError(t, senders[i](t.Context(), export.Round(round))) {
							return
						}
					}
				}
			})
		}
		sending.Wait()
	}
	costs := make([]cost, len(contenders))
	for i, c := range contenders {
		costs[i] = c.finish(t, int(rounds[i].Load())*requests)
	}
	return costs
}

// engines is those that ENGINES names, or all.
func engines() []string {
	if named := strings.Fields(os.Getenv("ENGINES")); len(named) > 0 {
		return named
	}
	return workload.Engines
}

func eachTransport(run func(protocol string, batch int)) {
	for _, protocol := range []string{"grpc", "http"} {
		for _, batch := range []int{1, 64, 512} {
			run(protocol, batch)
		}
	}
}

func TestVLLMAgainstStockComponents(t *testing.T) {
	heading("vLLM phases and histograms, against transform with signal_to_metrics",
		"Protocol", "Spans per batch", "Stock µs per request", "Ours", "Faster", "With GOGC=400", "Peak MiB: stock, ours, with GOGC=400")
	eachTransport(func(protocol string, batch int) {
		j := job{"vllm", protocol, 16, batch, 1, 2 * turn}
		exports, requests := j.exports()
		c := j.race(t, exports, requests, start(t, true, equalGC, nearest()), start(t, false, equalGC, ours), start(t, false, shippedGC, ours))
		fmt.Printf("| %s | %d | %.1f | %.1f | %.2f× | %.2f× | %.0f, %.0f, %.0f |\n",
			protocol, batch, c[0].micros, c[1].micros, c[0].micros/c[1].micros, c[0].micros/c[2].micros, c[0].peak, c[1].peak, c[2].peak)
	})
}

func TestTracesAgainstPassThrough(t *testing.T) {
	heading("Phases and histograms, against a stock collector that only passes the spans on",
		"Engine", "Tokens", "Protocol", "Spans per batch", "Stock µs per request", "Ours", "CPU over stock", "With GOGC=400", "Peak MiB: stock, ours, with GOGC=400")
	for _, engine := range engines() {
		for _, tokens := range []int{16, 4000} {
			if tokens > 16 && (engine == "vllm" || engine == "tensorrt_llm") {
				continue // One span, whatever the length.
			}
			eachTransport(func(protocol string, batch int) {
				j := job{engine, protocol, tokens, batch, 1, turn}
				exports, requests := j.exports()
				if exports == nil {
					return
				}
				c := j.race(t, exports, requests, start(t, true, equalGC, passThrough), start(t, false, equalGC, ours), start(t, false, shippedGC, ours))
				fmt.Printf("| %s | %d | %s | %d | %.1f | %.1f | %.2f× | %.2f× | %.0f, %.0f, %.0f |\n",
					engine, tokens, protocol, batch, c[0].micros, c[1].micros, c[1].micros/c[0].micros, c[2].micros/c[0].micros, c[0].peak, c[1].peak, c[2].peak)
			})
		}
	}
}

func TestTraceScaling(t *testing.T) {
	heading("Cost per request as the job grows (gRPC, 512 spans per batch, four senders, GOGC=400)",
		"Engine", "µs on one core", "Two cores over one", "Ten times the input over once")
	for _, engine := range engines() {
		j := job{engine, "grpc", 16, 512, 4, turn}
		exports, requests := j.exports()
		cores := j.race(t, exports, requests, start(t, false, []string{"GOGC=400", "GOMAXPROCS=1"}, ours), start(t, false, []string{"GOGC=400", "GOMAXPROCS=2"}, ours))
		j.turn *= 10
		long := j.race(t, exports, requests, start(t, false, []string{"GOGC=400", "GOMAXPROCS=2"}, ours))
		fmt.Printf("| %s | %.1f | %.2f× | %.2f× |\n", engine, cores[0].micros, cores[1].micros/cores[0].micros, long[0].micros/cores[1].micros)
	}
}
