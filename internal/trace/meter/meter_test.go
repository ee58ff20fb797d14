package meter

import (
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

var now = time.Unix(2000, 0)

func at(second int) pcommon.Timestamp {
	return pcommon.Timestamp(time.Duration(1000+second) * time.Second)
}

func span(kind phase.Kind, timing phase.Timing, from, to int) phase.Phase {
	return phase.Phase{Interval: phase.Interval{Start: at(from), End: at(to)}, Kind: kind, Timing: timing}
}

func request(number byte, model string, phases ...phase.Phase) ptrace.Traces {
	td := ptrace.NewTraces()
	resource := td.ResourceSpans().AppendEmpty()
	resource.Resource().Attributes().PutStr(attr.Instance, "pod-1")
	spans := spanio.NewScope(resource)
	root := spans.AppendEmpty()
	root.SetTraceID(pcommon.TraceID{number})
	root.SetSpanID(pcommon.SpanID{number})
	spanio.Complete(spans, root, &phase.Request{
		Interval: phase.Interval{Start: at(0), End: at(100)}, Engine: "vllm", Model: model, Role: phase.RoleDecode, Phases: phases,
	})
	return td
}

// read gives "count sum" of each series by its phase and timing, and the histogram points.
func read(m *Meter) (map[string]string, map[string]pmetric.HistogramDataPoint) {
	metrics := pmetric.NewMetricSlice()
	m.Collect(now, metrics)
	values, points := map[string]string{}, map[string]pmetric.HistogramDataPoint{}
	for _, metric := range metrics.All() {
		if metric.Type() == pmetric.MetricTypeSum {
			var total int64
			for _, p := range metric.Sum().DataPoints().All() {
				total += p.IntValue()
			}
			values["traced"] = fmt.Sprint(total)
			continue
		}
		for _, p := range metric.Histogram().DataPoints().All() {
			key := spanio.TextOf(p.Attributes(), attr.Phase) + " " + spanio.TextOf(p.Attributes(), attr.Timing)
			values[key], points[key] = fmt.Sprint(p.Count(), p.Sum()), p
		}
	}
	return values, points
}

func TestOneObservationPerRequestAndPhaseHoweverOftenItIsSent(t *testing.T) {
	m := New(Settings{MaxSeries: 100, Expiry: time.Hour})
	for range 3 {
		m.Add(request(1, "llama",
			span(phase.DecodeQueue, phase.Derived, 0, 1), span(phase.KVTransfer, phase.Measured, 1, 2), span(phase.DecodeQueue, phase.Estimated, 2, 5),
			span(phase.Decode, phase.Derived, 5, 15)), now)
		// Two sequences that decode side by side.
		m.Add(request(2, "llama", span(phase.Decode, phase.Derived, 10, 30), span(phase.Decode, phase.Derived, 5, 20)), now)
		m.Add(request(3, "llama"), now)
		probe := request(4, "llama", span(phase.Decode, phase.Derived, 0, 1))
		for _, s := range testbed.Spans(probe) {
			s.Attributes().PutBool(attr.Probe, true)
		}
		m.Add(probe, now)
	}
	values, points := read(m)
	assert.Equal(t, map[string]string{"traced": "3", "queue estimated": "1 4", "kv_transfer measured": "1 1", "decode derived": "2 35"}, values)
	assert.EqualValues(t, 6, m.Stats().Repeats)

	decode := points["decode derived"]
	assert.Subset(t, decode.Attributes().AsRaw(), map[string]any{attr.Engine: "vllm", attr.Instance: "pod-1", attr.Model: "llama", attr.Role: "decode"})
	require.Equal(t, 2, decode.Exemplars().Len())
	assert.Equal(t, pcommon.TraceID{2}, decode.Exemplars().At(1).TraceID())
	assert.InDelta(t, 25, decode.Exemplars().At(1).DoubleValue(), 0)
}

func TestANewModelOnEveryRequestStopsAtTheCapAndKeepsTheTotal(t *testing.T) {
	m := New(Settings{MaxSeries: 10, Expiry: time.Hour})
	for n := range byte(200) {
		m.Add(request(n+1, fmt.Sprint(n), span(phase.Decode, phase.Derived, 0, 1)), now)
	}
	values, _ := read(m)
	assert.Equal(t, "200", values["traced"])
	assert.Equal(t, Stats{Series: 8, Overflow: 197}, m.Stats())
}

func TestFingerprintsRecallAQuarterOfAMillionRequests(t *testing.T) {
	const requests = 250_000
	f := new(fingerprints)
	add := func(n int, phases bool) bool {
		var key spanio.Key
		binary.BigEndian.PutUint64(key.Span[:], uint64(n))
		return f.add(fingerprintOf(key, 1, phases))
	}
	var mistaken, forgotten int
	for n := range 2 * requests {
		if !add(n/2, n%2 == 1) {
			mistaken++
		}
	}
	for n := range 10_000 {
		if add(n, false) {
			forgotten++
		}
	}
	assert.LessOrEqual(t, mistaken, 2)
	assert.Less(t, forgotten, 40)
}
