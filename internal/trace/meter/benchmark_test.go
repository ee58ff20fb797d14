package meter

import (
	"encoding/binary"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func BenchmarkAdd(b *testing.B) {
	for name, settings := range map[string]Settings{
		"plain":      {},
		"objectives": {Objectives: Objectives{TTFT: time.Second}, Dimensions: []string{"tenant"}},
	} {
		b.Run(name, func(b *testing.B) {
			const requests = 200
			batch := ptrace.NewTraces()
			for n := range byte(requests) {
				request(n+1, "llama", span(phase.Queue, phase.Derived, 0, 1), span(phase.Prefill, phase.Derived, 1, 2), span(phase.Decode, phase.Derived, 2, 9)).
					ResourceSpans().MoveAndAppendTo(batch.ResourceSpans())
			}
			settings.MaxSeries, settings.Expiry = 100, time.Hour
			m, spans := New(settings), testbed.Spans(batch)
			var trace pcommon.TraceID
			for round := uint64(0); b.Loop(); round++ {
				binary.BigEndian.PutUint64(trace[:], round)
				for _, s := range spans {
					s.SetTraceID(trace)
				}
				m.Add(batch, now)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*requests), "ns/request")
		})
	}
}
