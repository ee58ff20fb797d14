package meter

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// apart gives a request's span, its phases and its causes in a batch each.
// Unless stated is set, the span leaves before its latencies are known.
func apart(number byte, tenant string, stated bool, r phase.Request) []ptrace.Traces {
	r.Interval, r.Engine = phase.Interval{Start: at(0), End: r.Last().End}, "sglang"
	batches, scopes := make([]ptrace.Traces, 3), make([]ptrace.SpanSlice, 3)
	for i := range batches {
		batches[i] = ptrace.NewTraces()
		resource := batches[i].ResourceSpans().AppendEmpty()
		resource.Resource().Attributes().PutStr("tenant", "shared")
		scopes[i] = spanio.NewScope(resource)
	}
	root, early := scopes[0].AppendEmpty(), r
	root.SetTraceID(pcommon.TraceID{number})
	root.SetSpanID(pcommon.SpanID{number})
	root.SetStartTimestamp(r.Start)
	root.SetEndTimestamp(r.End)
	if tenant != "" {
		root.Attributes().PutStr("tenant", tenant)
	}
	if !stated {
		early.Phases = nil
	}
	spanio.Mark(root, &early)
	parent := spanio.ParentOf(root)
	parent.MayLeaveFirst = true
	spanio.Phases(scopes[1], parent, &r)
	spanio.Causes(scopes[2], parent, &r)
	return batches
}

// values adds up a counter, or a histogram's count, by some of its labels. It leaves out zeros.
func values(m *Meter, def *metric.Def, keys ...string) map[string]float64 {
	metrics, found := pmetric.NewMetricSlice(), map[string]float64{}
	m.Collect(now, metrics)
	add := func(attrs pcommon.Map, value float64) {
		var labels []string
		for _, key := range keys {
			if v, ok := attrs.Get(key); ok {
				labels = append(labels, v.AsString())
			}
		}
		if value > 0 {
			found[strings.Join(labels, " ")] += value
		}
	}
	for _, got := range metrics.All() {
		switch {
		case got.Name() != def.Name:
		case def.Kind == metric.Histogram:
			for _, p := range got.Histogram().DataPoints().All() {
				add(p.Attributes(), float64(p.Count()))
			}
		default:
			for _, p := range got.Sum().DataPoints().All() {
				add(p.Attributes(), p.DoubleValue()+float64(p.IntValue()))
			}
		}
	}
	return found
}

func served(firstToken, lastToken int) phase.Request {
	return phase.Request{OutputTokens: phase.CountOf(11), Phases: []phase.Phase{
		span(phase.Prefill, phase.Measured, 0, firstToken), span(phase.Decode, phase.Measured, firstToken, lastToken),
	}}
}

func cutShort(ending phase.Ending, after int) phase.Request {
	queue := span(phase.Queue, phase.Measured, 0, after)
	queue.Ending = ending
	return phase.Request{Ending: ending, Phases: []phase.Phase{queue}}
}

func TestEachRequestIsJudgedOnceWhereverItsLatenciesAre(t *testing.T) {
	for _, stated := range []bool{true, false} {
		m := New(Settings{MaxSeries: 100, Expiry: time.Hour, Objectives: Objectives{TTFT: 2 * time.Second, TPOT: time.Second}})
		for i, r := range []phase.Request{
			served(2, 12), served(3, 8), served(1, 30),
			cutShort(phase.Failed, 1), cutShort(phase.Aborted, 9), cutShort(phase.Aborted, 1),
		} {
			batches := apart(byte(i+1), "", stated, r)
			if i == 1 {
				slices.Reverse(batches)
			}
			for _, td := range slices.Concat(batches, batches) {
				m.Add(td, now)
			}
		}
		assert.Equal(t, map[string]float64{"ttft true": 2, "ttft false": 3, "tpot true": 2, "tpot false": 1},
			values(m, metric.RequestsObjective, attr.Objective, attr.Met))
		assert.Equal(t, map[string]float64{"prefill": 3, "decode": 3}, values(m, metric.PhaseDuration, attr.Phase), "no queue ran its course")
	}
}

func TestLatePhasesAndCausesGetTheirRequestsDimensions(t *testing.T) {
	m := New(Settings{MaxSeries: 100, Expiry: time.Hour, Dimensions: []string{"absent", "tenant"}})
	r := served(1, 9)
	r.Causes = []phase.Cause{
		{Interval: r.Phases[1].Interval, Kind: phase.OtherPrefills, In: phase.Decode, Lost: 2500 * time.Millisecond},
		{Interval: r.Phases[1].Interval, Kind: phase.Preempted, In: phase.Decode, Lost: time.Second},
	}
	var requests [][]ptrace.Traces
	for i, tenant := range []string{"acme", "acme", "", "a\xffb", strings.Repeat("x", 600)} {
		requests = append(requests, apart(byte(i+1), tenant, false, r))
	}
	for _, part := range []int{0, 1, 2, 2} {
		for _, batches := range requests {
			m.Add(batches[part], now)
		}
	}
	const overflow = "otel.metric.overflow"
	assert.Equal(t, map[string]float64{"acme": 2, "shared": 1, "a\uFFFDb": 1, "true": 1}, values(m, metric.RequestsTraced, "tenant", "absent", overflow))
	assert.Equal(t, map[string]float64{"acme": 4, "shared": 2, "a\uFFFDb": 2, "true": 2}, values(m, metric.PhaseDuration, "tenant", overflow))
	assert.Subset(t, values(m, metric.CauseDuration, "tenant", attr.Phase, attr.Cause), map[string]float64{"acme decode other_prefills": 5, "acme decode preempted": 2})
	assert.Empty(t, values(m, metric.RequestsObjective))
}

func TestTheProxysViewOfAServerStaysApart(t *testing.T) {
	m, proxied := New(Settings{MaxSeries: 100, Expiry: time.Hour}), request(2, "llama")
	proxied.ResourceSpans().At(0).Resource().Attributes().PutBool(attr.Proxied, true)
	m.Add(request(1, "llama"), now)
	m.Add(proxied, now)
	assert.Equal(t, map[string]float64{"": 1, "true": 1}, values(m, metric.RequestsTraced, attr.Proxied))
}

func TestAPercentileShowsAThirtyPercentSlowdown(t *testing.T) {
	bounds := phaseDuration.Bounds
	assert.Subset(t, bounds, []float64{0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 7.5, 10, 15, 30, 60, 120}, "queries may name these")
	// As histogram_quantile reads durations that are spread evenly over a twentieth below the longest.
	p95 := func(longest float64) float64 {
		within := func(bound float64) float64 { return math.Max(0, math.Min(1, (bound/longest-0.95)/0.05)) }
		i := slices.IndexFunc(bounds, func(bound float64) bool { return within(bound) >= 0.95 })
		low, high := bounds[i-1], bounds[i]
		return low + (high-low)*(0.95-within(low))/(within(high)-within(low))
	}
	for longest := 0.011; longest < 75; longest *= 1.003 {
		assert.InDelta(t, 1.3, p95(1.3*longest)/p95(longest), 0.1, fmt.Sprint(longest))
	}
}
