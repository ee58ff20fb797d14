package explain

import (
	"math"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/server/history"
)

// scrape is what one scrape of one server gave.
type scrape struct {
	sums, series map[string]float64 // by metric
	transfers    *history.Histogram
	outcomes     map[string]float64
}

type scrapeKey struct {
	server instance.ID
	at     pcommon.Timestamp
}

// scrapes gathers the points of one export.
type scrapes map[scrapeKey]*scrape

// AddMetrics takes the metrics that the collector made of servers' pages as readings of those pages.
func (e *Explainer) AddMetrics(md pmetric.Metrics) {
	found := scrapes{}
	for _, resource := range md.ResourceMetrics().All() {
		namespace := spanio.TextOf(resource.Resource().Attributes(), attr.Namespace)
		for _, scope := range resource.ScopeMetrics().All() {
			for _, m := range scope.Metrics().All() {
				if slices.ContainsFunc(metric.Scraped, func(def *metric.Def) bool { return def.Name == m.Name() }) {
					found.add(m, namespace)
				}
			}
		}
	}
	for key, s := range found {
		reading := history.NewReading(key.at, s.value)
		reading.Transfers = s.transfers
		if e.pages[key.server] == nil {
			e.pages[key.server] = new(history.Page)
		}
		e.pages[key.server].Add(reading, math.MaxInt)
		if len(s.outcomes) > 0 {
			e.counters[key.server] = append(e.counters[key.server], counterReading{key.at, s.outcomes})
		}
	}
}

func (ss scrapes) add(m pmetric.Metric, namespace string) {
	var numbers pmetric.NumberDataPointSlice
	switch m.Type() {
	case pmetric.MetricTypeGauge:
		numbers = m.Gauge().DataPoints()
	case pmetric.MetricTypeSum:
		numbers = m.Sum().DataPoints()
	case pmetric.MetricTypeHistogram:
		for _, p := range m.Histogram().DataPoints().All() {
			if s := ss.count(m.Name(), namespace, p, float64(p.Count())); s != nil && p.HasSum() &&
				spanio.TextOf(p.Attributes(), attr.Phase) == phase.KVTransfer.String() {
				s.addTransfers(p)
			}
		}
		return
	default:
		return
	}
	for _, p := range numbers.All() {
		value := p.DoubleValue() + float64(p.IntValue()) // One of the two is 0.
		switch s := ss.count(m.Name(), namespace, p, value); {
		case s == nil:
		case m.Name() == metric.RequestsFinished.Name:
			s.outcomes[spanio.TextOf(p.Attributes(), attr.Outcome)] += value
		case m.Name() == metric.RequestsAbandoned.Name:
			s.outcomes[Abandoned] += value
		}
	}
}

type point interface {
	Attributes() pcommon.Map
	Timestamp() pcommon.Timestamp
	Flags() pmetric.DataPointFlags
}

// count adds a point's value to its scrape, which is nil if it has no server or no value.
func (ss scrapes) count(name, namespace string, p point, value float64) *scrape {
	key := scrapeKey{instance.ID{Namespace: namespace, Name: spanio.TextOf(p.Attributes(), attr.Instance)}, p.Timestamp()}
	if !key.server.Known() || p.Flags().NoRecordedValue() {
		return nil
	}
	s := ss[key]
	if s == nil {
		s = &scrape{sums: map[string]float64{}, series: map[string]float64{}, outcomes: map[string]float64{}}
		ss[key] = s
	}
	s.sums[name] += value
	s.series[name]++
	return s
}

func (s *scrape) addTransfers(p pmetric.HistogramDataPoint) {
	if s.transfers == nil {
		s.transfers = new(history.Histogram)
	}
	s.transfers.Count += float64(p.Count())
	s.transfers.Seconds += p.Sum()
	within, below := make([]float64, p.ExplicitBounds().Len()), 0.0
	for i := range min(len(within), p.BucketCounts().Len()) {
		below += float64(p.BucketCounts().At(i))
		within[i] = below
	}
	s.transfers.AddBuckets(p.ExplicitBounds().AsRaw(), within)
}

func (s *scrape) value(def *metric.Def) (float64, bool) {
	sum, ok := s.sums[def.Name]
	if ok && def == metric.KVCacheUtilization {
		sum /= s.series[def.Name]
	}
	return sum, ok
}
