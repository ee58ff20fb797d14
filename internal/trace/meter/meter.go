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
	phaseDuration     = &series.Metric{Def: metric.PhaseDuration, Bounds: phaseBounds()}
	requestsTraced    = &series.Metric{Def: metric.RequestsTraced}
	requestsObjective = &series.Metric{Def: metric.RequestsObjective}
	causeDuration     = &series.Metric{Def: metric.CauseDuration}
)

// phaseBounds are the same for every engine, so that buckets can be added across
// a fleet. From 10 ms to 100 s they are a tenth apart, so that a percentile
// follows a slowdown of 30% to within 10 points.
func phaseBounds() []float64 {
	bounds := []float64{0.001, 0.0025, 0.005, 0.0075}
	for _, divisor := range []float64{10_000, 1000, 100, 10} {
		for _, step := range []float64{100, 110, 122, 135, 150, 165, 182, 200, 215, 230, 250, 275, 300, 330, 365, 405, 450, 500, 550, 600, 645, 695, 750, 825, 910} {
			bounds = append(bounds, step/divisor)
		}
	}
	return append(bounds, 100, 120, 200, 300, 600)
}

// Settings configure a meter.
type Settings struct {
	// MaxSeries is where new sources start to share the overflow series.
	MaxSeries int
	// Expiry is how long a source's series outlive its last request.
	Expiry time.Duration
	// Dimensions are attributes of request spans or their resources that keep series apart.
	Dimensions []string
	Objectives Objectives
}

// Stats describe the meter itself.
type Stats struct{ Series, Overflow, Repeats int64 }

// Meter is safe for concurrent use.
type Meter struct {
	settings Settings

	mu     sync.Mutex
	set    *series.Set
	seen   *fingerprints
	recall *recall // nil with neither dimensions nor objectives
	stats  Stats
}

// New makes a meter.
func New(settings Settings) *Meter {
	m := &Meter{settings: settings, set: series.NewSet(settings.MaxSeries, settings.Expiry, settings.Dimensions...), seen: new(fingerprints)}
	if len(settings.Dimensions) > 0 || settings.Objectives != (Objectives{}) {
		m.recall = newRecall()
	}
	return m
}

var observationsPool = sync.Pool{New: func() any { return new(observations) }}

// Add counts what is new in a batch.
func (m *Meter) Add(td ptrace.Traces, now time.Time) {
	d := observationsPool.Get().(*observations)
	defer observationsPool.Put(d)
	d.read(td, &m.settings)
	if len(d.items) == 0 {
		return
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	at, index := sourceSeries{now: pcommon.NewTimestampFromTime(now)}, -1
	var dimensions series.Dimensions
	for i := range d.items {
		it := &d.items[i]
		if !m.seen.add(it.print) {
			if it.kind == requestSpan {
				m.stats.Repeats++
			}
			continue
		}
		var request *recalled
		changed := it.source != index
		if m.recall != nil {
			request = m.recall.of(it, d.sources[it.source].Dimensions)
			changed, dimensions = changed || request.dimensions != dimensions, request.dimensions
		}
		if changed {
			source := d.sources[it.source]
			source.Dimensions = dimensions
			index, at = it.source, sourceSeries{now: at.now, group: m.set.Group(source, now)}
		}
		switch it.kind {
		case requestSpan:
			at.count()
			if at.group.Overflow() {
				m.stats.Overflow++
			}
		case phaseSpans:
			at.observe(it.request, d.phases[it.from:it.to])
		case causeSpan:
			at.addCause(&d.causes[it.from])
		}
		if request != nil {
			m.settings.Objectives.judge(request, &it.latencies, at.group)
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

func (t *sourceSeries) addCause(c *phase.Cause) {
	t.group.Series(causeDuration, series.Labels{{Key: attr.Phase, Value: c.Phase()}, {Key: attr.Cause, Value: c.Kind.String()}}).AddTime(c.Lost)
}

// observe records the phases of one request, each kind once. One that was cut
// short is left out: a burst of refusals must not make the queue look short.
func (t *sourceSeries) observe(request spanio.Key, phases []phase.Phase) {
	phase.SortByStart(phases)
	totals := phase.Totals(phases)
	for kind := range phase.NumKinds {
		total := &totals[kind]
		if !total.Present || total.CutShort {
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
