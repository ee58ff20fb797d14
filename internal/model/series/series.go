package series

import (
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// maxExemplars keeps a fine histogram's memory and page small.
const maxExemplars = 32

// Series is one histogram or counter.
type Series struct {
	metric    *Metric
	labels    Labels
	start     pcommon.Timestamp
	count     uint64
	sum       float64
	buckets   []uint64
	exemplars []exemplar // the latest of each bucket, or of a few neighbouring ones
}

// Example leads from an observation to its span. The zero value is no example.
type Example struct {
	TraceID pcommon.TraceID
	SpanID  pcommon.SpanID
	Time    pcommon.Timestamp
}

type exemplar struct {
	Example
	value float64
}

// Add raises a counter.
func (s *Series) Add(n uint64) { s.count += n }

// AddTime raises a counter of seconds.
func (s *Series) AddTime(d time.Duration) { s.sum += d.Seconds() }

// Observe records a value in a histogram.
func (s *Series) Observe(value float64, example Example) {
	i, _ := slices.BinarySearch(s.metric.Bounds, value)
	s.buckets[i]++
	s.count++
	s.sum += value
	if !example.TraceID.IsEmpty() {
		s.exemplars[i*len(s.exemplars)/len(s.buckets)] = exemplar{example, value}
	}
}

// Merge adds observations that were already sorted into the histogram's buckets.
func (s *Series) Merge(counts []uint64, sum float64) {
	for i, n := range counts {
		s.buckets[i] += n
		s.count += n
	}
	s.sum += sum
}
