package phasetreeprocessor

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
)

// BenchmarkProcessor gives the processor's own cost per request, with new ids
// each time, and with its late phases.
func BenchmarkProcessor(b *testing.B) {
	for _, engine := range workload.Engines {
		for _, c := range []struct{ tokens, requests, batch int }{{16, 512, 1}, {16, 512, 512}, {4000, 4, 512}} {
			b.Run(fmt.Sprintf("%s/tokens=%d/batch=%d", engine, c.tokens, c.batch), func(b *testing.B) {
				pattern := workload.Spec{Engine: engine, Requests: c.requests, Tokens: c.tokens}.Batches(c.batch)
				p := startDefault(b, consumertest.NewNop())
				var before, after runtime.MemStats
				var allocations uint64
				timed := func(work func()) {
					runtime.ReadMemStats(&before)
					b.StartTimer()
					work()
					b.StopTimer()
					runtime.ReadMemStats(&after)
					allocations += after.Mallocs - before.Mallocs
				}
				b.StopTimer()
				b.ResetTimer()
				for round := range b.N {
					batches := renumbered(pattern, round)
					timed(func() {
						for _, td := range batches {
							if err := p.ConsumeTraces(b.Context(), td); err != nil {
								b.Fatal(err)
							}
						}
					})
				}
				timed(func() { require.NoError(b, p.Shutdown(b.Context())) })
				requests := float64(b.N * c.requests)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/requests, "ns/request")
				b.ReportMetric(float64(allocations)/requests, "allocs/request")
			})
		}
	}
}

func renumbered(pattern []ptrace.Traces, round int) []ptrace.Traces {
	batches := make([]ptrace.Traces, len(pattern))
	for i, td := range pattern {
		batches[i] = ptrace.NewTraces()
		td.CopyTo(batches[i])
	}
	for _, s := range testbed.Spans(batches...) {
		id := s.TraceID()
		binary.BigEndian.PutUint64(id[:], uint64(round+1))
		s.SetTraceID(id)
	}
	return batches
}
