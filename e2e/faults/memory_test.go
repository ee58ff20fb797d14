//go:build e2e

package faults

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/grpc"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
)

const (
	// capMiB is the container's limit in these tests. The memory limiter stands below it, as in the chart.
	capMiB = 512
	// noBackend leaves out the queue, which these floods would fill.
	noBackend = "service::pipelines::traces::exporters=[phase_metrics]"
)

var capped = []string{"PHASETREE_MEMORY_MIB=400", "GOMEMLIMIT=320MiB"}

func (g *gateway) staysUnder(t *testing.T, mib float64) {
	t.Helper()
	require.False(t, g.Exited())
	t.Logf("peak %.0f MiB", g.PeakMiB(t))
	assert.Less(t, g.PeakMiB(t), mib)
}

func TestOverload(t *testing.T) {
	g := newGateway(t, "jaeger.yaml", queue+"queue_size=16000000")
	g.backend.delay.Store(int64(time.Second))
	g.backend.serve(t)
	// Senders that never pause offer far more than twice what this backend takes.
	tr := g.start(t, capped...).send(t, 50, 100, 0)
	testbed.Until(t, func(c *assert.CollectT) { assert.Greater(c, tr.refusals.Load(), int64(3000)) })
	g.backend.delay.Store(0)
	g.settle(t, tr, true)
	g.countedOnce(t, tr)
	g.staysUnder(t, capMiB)
}

func TestBombs(t *testing.T) {
	g := newGateway(t, "jaeger.yaml")
	g.backend.serve(t)
	g.start(t, capped...)
	overHTTP, overGRPC := testbed.HTTPSender(t, g.http), testbed.GRPCSender(t, g.grpc, grpc.UseCompressor("gzip"))
	const spans = `{"resourceSpans":[{"scopeSpans":[{"spans":[`
	bombs := [][]byte{
		testbed.Gzip(t, workload.EmptySpans(10e6)),
		testbed.Gzip(t, append([]byte(spans), bytes.Repeat([]byte("{},"), 6e6)...)),
		testbed.Gzip(t, append([]byte(spans+`{"attributes":[{"value":`), bytes.Repeat([]byte(`{"arrayValue":{"values":[`), 8e5)...)),
		testbed.Gzip(t, make([]byte, 200<<20)),
	}
	require.Less(t, len(bombs[0]), 20_000)
	viaGRPC := workload.EmptySpans(2e6)
	var senders sync.WaitGroup
	for i := range 32 {
		senders.Go(func() {
			for range 4 {
				assert.NotContains(t, []error{overHTTP(t.Context(), bombs[i%len(bombs)]), overGRPC(t.Context(), viaGRPC)}, nil)
			}
		})
	}
	senders.Wait()

	// Triton's own batches are large too: here a full one, of roots with 3,000 events each.
	genuine, err := new(ptrace.JSONMarshaler).MarshalTraces(workload.Spec{Engine: "triton", First: 1, Requests: 170, Tokens: 1000}.Batches(512)[0])
	require.NoError(t, err)
	tr := new(traffic)
	tr.deliver(t, overHTTP, genuine)
	tr.spans.Add(510)
	tr.requests.Add(170)
	g.settle(t, tr, true)
	g.staysUnder(t, capMiB)
}

// The heaviest requests that are let in, many at once.
func TestRequestsJustUnderTheLimit(t *testing.T) {
	g := newGateway(t, "jaeger.yaml", noBackend).start(t, capped...)
	send := testbed.HTTPSender(t, g.http)
	bodies := [][]byte{
		testbed.Gzip(t, workload.EmptySpans(570_000)),
		testbed.Gzip(t, append(append([]byte(`{"resourceSpans":[{"scopeSpans":[{"spans":[`), bytes.Repeat([]byte("{},"), 1e6)...), "{}]}]}]}"...)),
	}
	var senders sync.WaitGroup
	for i := range 16 {
		senders.Go(func() {
			for range 8 {
				_ = send(t.Context(), bodies[i%2]) // Any answer will do.
			}
		})
	}
	senders.Wait()
	g.staysUnder(t, capMiB)
}

func (g *gateway) flood(t *testing.T, rounds int, round func(n int) []byte) {
	t.Helper()
	send := testbed.HTTPSender(t, g.http)
	for n := range rounds {
		require.NoError(t, send(t.Context(), round(n)))
	}
}

func TestAMillionRequestsWhoseRootNeverComes(t *testing.T) {
	for _, name := range []string{"sglang", "triton", "tgi"} {
		t.Run(name, func(t *testing.T) {
			g := newGateway(t, "jaeger.yaml", noBackend).start(t)
			td := workload.Spec{Engine: name, First: 1, Requests: 100, Tokens: 2}.Batches(1 << 20)[0]
			testbed.Spans(td)[0].Scope.Spans().RemoveIf(func(s ptrace.Span) bool { return s.ParentSpanID().IsEmpty() })
			export := workload.Encode(td)[0]
			g.flood(t, 10_000, func(n int) []byte { return export.Round(uint64(n + 1)) })
			g.staysUnder(t, 256)
			assert.Greater(t, total(t.Context(), t, g.self, "otelcol_processor_phasetree_evictions", `"capacity"`), 1e6)
		})
	}
}

func TestAMillionChildrenOfOneParent(t *testing.T) {
	for _, name := range []string{"sglang", "triton", "tgi"} {
		t.Run(name, func(t *testing.T) {
			g := newGateway(t, "jaeger.yaml", noBackend).start(t)
			td := workload.Spec{Engine: name, First: 1, Requests: 400, Tokens: 2}.Batches(1000)[0]
			spans := testbed.Spans(td)
			g.flood(t, 1000, func(n int) []byte {
				for i, s := range spans {
					var id pcommon.SpanID
					binary.BigEndian.PutUint64(id[:], uint64(2+n*len(spans)+i))
					s.SetTraceID(pcommon.TraceID{1})
					s.SetParentSpanID(pcommon.SpanID{7: 1})
					s.SetSpanID(id)
				}
				return workload.Encode(td)[0].Round(0)
			})
			g.staysUnder(t, 256)
		})
	}
}

func TestANewModelOnEveryRequest(t *testing.T) {
	g := newGateway(t, "jaeger.yaml", noBackend, "connectors::phase_metrics::interval=5s").start(t)
	td := workload.Spec{Engine: "vllm", First: 1, Requests: 500, Tokens: 2}.Batches(500)[0]
	g.flood(t, 1000, func(n int) []byte {
		for i, s := range testbed.Spans(td) {
			s.Attributes().PutStr(attr.Model, fmt.Sprint("model-", n, "-", i))
		}
		return workload.Encode(td)[0].Round(uint64(n + 1))
	})
	testbed.Until(t, func(c *assert.CollectT) {
		assert.InDelta(c, 500_000, total(t.Context(), c, g.metrics, "phasetree_requests_traced_total"), 0)
	})
	assert.Less(t, total(t.Context(), t, g.self, "otelcol_connector_phase_metrics_series"), 30_000.0)
	g.staysUnder(t, 1024)
}
