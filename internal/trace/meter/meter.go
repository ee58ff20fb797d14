// Package meter counts request spans and observes their phases.
package meter

import (
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/series"
	"github.com/phasetree/phasetree/internal/model/spanio"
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
}

// New makes a meter of up to maxSeries, which forgets a server after expiry.
func New(maxSeries int, expiry time.Duration) *Meter {
	return &Meter{set: series.NewSet(maxSeries, expiry), seen: new(fingerprints)}
}

var observationsPool = sync.Pool{New: func() any { return new(observations) }}

// Add counts what is new in a batch.
func (m *Meter) Add(td ptrace.Traces, now time.Time) {
	d := observationsPool.Get().(*observations)
	defer observationsPool.Put(d)
	d.read(td)
	if len(d.items) == 0 {
		return
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	at, source := sourceSeries{now: pcommon.NewTimestampFromTime(now)}, -1
	for i := range d.items {
		it := &d.items[i]
		isRequest := it.from == it.to
		if !m.seen.add(it.print) {
			if isRequest {
				m.stats.Repeats++
			}
			continue
		}
		if it.source != source {
			source, at = it.source, sourceSeries{now: at.now, group: m.set.Group(d.sources[it.source], now)}
		}
		if !isRequest {
			at.observe(it.request, d.phases[it.from:it.to])
			continue
		}
		at.count()
		if at.group.Overflow() {
			m.stats.Overflow++
		}
	}
}

// sourceSeries is a group with the series of it that have been looked up.
type sourceSeries struct {
	now       pcommon.Timestamp
	group     *series.Group
	traced    *series.Series
	durations [phase.NumKinds][phase.NumTimings]*series.Series
}

func (t *sourceSeries) count() {
	if t.traced == nil {
		t.traced = t.group.Series(requestsTraced, series.Labels{})
	}
	t.traced.Add(1)
}

// observe records the phases of one request, each kind once.
func (t *sourceSeries) observe(request spanio.Key, phases []phase.Phase) {
	phase.SortByStart(phases)
	totals := phase.Totals(phases)
	for kind := range phase.NumKinds {
		total := &totals[kind]
		if !total.Present {
			continue
		}
		s := &t.durations[kind][total.Timing]
		if *s == nil {
			*s = t.group.Series(phaseDuration, series.Labels{{Key: attr.Phase, Value: kind.String()}, {Key: attr.Timing, Value: total.Timing.String()}})
		}
		// An engine's clock may run ahead, and Prometheus refuses an exemplar from the future.
		(*s).Observe(total.Duration.Seconds(), series.Example{TraceID: request.Trace, SpanID: request.Span, Time: min(total.End, t.now)})
	}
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
