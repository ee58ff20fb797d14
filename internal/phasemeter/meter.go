// Package phasemeter counts request spans and observes their phases.
package phasemeter

import (
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/attr"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/metric"
	"github.com/phasetree/phasetree/internal/phase"
	"github.com/phasetree/phasetree/internal/series"
	"github.com/phasetree/phasetree/internal/tree"
)

var (
	// The bounds are the same for every engine, so that buckets can be added across a fleet.
	phaseDuration = &series.Metric{Def: metric.PhaseDuration, Bounds: []float64{
		0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 7.5, 10, 15, 30, 60, 120, 300, 600,
	}}
	requestsTraced = &series.Metric{Def: metric.RequestsTraced}
)

// Stats describe the meter itself.
type Stats struct{ Series, Overflow, Repeats int64 }

// Meter is safe for concurrent use.
type Meter struct {
	mu    sync.Mutex
	set   *series.Set
	seen  *fingerprints
	stats Stats

	// The group last used. Neighbouring spans nearly always share one.
	source series.Source
	group  *series.Group
	// The phases of one request, which lie side by side in a batch.
	parent engine.Key
	marks  tree.Marks
	phases []phase.Phase
}

// New makes a meter of up to maxSeries, which forgets a server after expiry.
func New(maxSeries int, expiry time.Duration) *Meter {
	return &Meter{set: series.NewSet(maxSeries, expiry), seen: newFingerprints()}
}

// Add counts what is new in a batch.
func (m *Meter) Add(td ptrace.Traces, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.group = nil
	for _, resource := range td.ResourceSpans().All() {
		instance := tree.Instance(resource.Resource())
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				if marks, ok := tree.MarksOf(span); ok && marks.IsPhase {
					m.addPhase(span, marks, instance, now)
				} else if ok {
					m.addRequest(span, marks, instance, now)
				}
			}
		}
		m.observe(instance, now)
	}
}

func (m *Meter) addRequest(span ptrace.Span, marks tree.Marks, instance string, now time.Time) {
	if !m.seen.add(engine.KeyOf(span), span.StartTimestamp(), false) {
		m.stats.Repeats++
		return
	}
	group := m.groupOf(marks, instance, now)
	group.Series(requestsTraced, series.Labels{}).Add(1)
	if group.Overflow() {
		m.stats.Overflow++
	}
}

func (m *Meter) addPhase(span ptrace.Span, marks tree.Marks, instance string, now time.Time) {
	p := phase.Phase{Interval: engine.IntervalOf(span), Kind: marks.Kind, Timing: marks.Timing}
	if parent := engine.ParentKey(span); parent != m.parent || len(m.phases) == 0 {
		m.observe(instance, now)
		m.parent, m.marks = parent, marks
	}
	m.phases = append(m.phases, p)
}

// observe records the phases gathered for one request, each kind once.
func (m *Meter) observe(instance string, now time.Time) {
	phases := m.phases
	m.phases = m.phases[:0]
	tree.SortByStart(phases)
	if len(phases) == 0 || !m.seen.add(m.parent, phases[0].Start, true) {
		return
	}
	group := m.groupOf(m.marks, instance, now)
	example := series.Example{TraceID: m.parent.Trace, SpanID: m.parent.Span}
	for kind, total := range tree.Totals(phases) {
		if total.Present {
			// An engine's clock may run ahead, and Prometheus refuses an exemplar from the future.
			example.Time = min(total.End, pcommon.NewTimestampFromTime(now))
			labels := series.Labels{{Key: attr.Phase, Value: phase.Kind(kind).String()}, {Key: attr.Timing, Value: total.Timing.String()}}
			group.Series(phaseDuration, labels).Observe(total.Duration.Seconds(), example)
		}
	}
}

func (m *Meter) groupOf(marks tree.Marks, instance string, now time.Time) *series.Group {
	source := series.Source{Engine: marks.Engine, Instance: instance, Model: marks.Model, Role: marks.Role}
	if m.group == nil || source != m.source {
		m.source, m.group = source, m.set.Group(source, now)
	}
	return m.group
}

// Collect appends every series to dst.
func (m *Meter) Collect(now time.Time, dst pmetric.MetricSlice) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.set.Collect(now, dst)
}

// Stats describes the meter now.
func (m *Meter) Stats() Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stats.Series = int64(m.set.Len())
	return m.stats
}
