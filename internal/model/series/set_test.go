package series

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/model/metric"
)

var (
	latency = &Metric{Def: metric.PhaseDuration, Bounds: []float64{1, 2}}
	calls   = &Metric{Def: metric.RequestsTraced}
	epoch   = time.Unix(1000, 0)
)

func collect(s *Set, at time.Time) pmetric.MetricSlice {
	dst := pmetric.NewMetricSlice()
	s.Collect(at, dst)
	return dst
}

func TestHistogramKeepsEachBucketsLatestExemplar(t *testing.T) {
	set := NewSet(10, time.Hour)
	s := set.Group(Source{Engine: "vllm"}, epoch).Series(latency, Labels{{Key: "phase", Value: "queue"}})
	s.Observe(0.5, Example{TraceID: pcommon.TraceID{1}})
	s.Observe(1, Example{TraceID: pcommon.TraceID{2}})
	s.Observe(0.25, Example{})
	s.Observe(7, Example{TraceID: pcommon.TraceID{3}})
	collect(set, epoch)

	p := collect(set, epoch.Add(time.Minute)).At(0).Histogram().DataPoints().At(0)
	assert.Equal(t, []uint64{3, 0, 1}, p.BucketCounts().AsRaw())
	assert.InDelta(t, 8.75, p.Sum(), 0)
	assert.Equal(t, epoch.UTC(), p.StartTimestamp().AsTime())
	assert.Equal(t, map[string]any{"phasetree.engine": "vllm", "phase": "queue"}, p.Attributes().AsRaw())
	require.Equal(t, 2, p.Exemplars().Len())
	assert.Equal(t, pcommon.TraceID{2}, p.Exemplars().At(0).TraceID())
}

func TestSourcesPastTheLimitShareOneSeries(t *testing.T) {
	set := NewSet(3*leastSeries, time.Hour)
	require.True(t, set.Group(Source{Model: strings.Repeat("x", maxLabel+1)}, epoch).Overflow())
	for i := range 100 {
		set.Group(Source{Model: strconv.Itoa(i)}, epoch).Series(calls, Labels{}).Add(1)
	}
	points := collect(set, epoch).At(0).Sum().DataPoints()
	require.Equal(t, 4, points.Len())
	assert.EqualValues(t, 97, points.At(3).IntValue())
	assert.Equal(t, map[string]any{"otel.metric.overflow": true}, points.At(3).Attributes().AsRaw())
}

func TestTheLimitHoldsWhenPhasesComeAfterEveryRequest(t *testing.T) {
	set := NewSet(100, time.Hour)
	for _, name := range []string{"", "queue", "prefill", "decode"} {
		for i := range 1000 {
			set.Group(Source{Model: strconv.Itoa(i)}, epoch).Series(latency, Labels{{Key: "phase", Value: name}})
		}
	}
	assert.Equal(t, 100+4, set.Len(), "the limit and the overflow's series")
}

func TestQuietSourceEndsOnceAndMakesRoom(t *testing.T) {
	set := NewSet(1, time.Hour)
	set.Group(Source{Server: instance.ID{Name: "gone"}}, epoch).Series(calls, Labels{}).Add(1)
	later := epoch.Add(2 * time.Hour)
	assert.True(t, collect(set, later).At(0).Sum().DataPoints().At(0).Flags().NoRecordedValue())
	assert.Zero(t, collect(set, later).Len())
	assert.False(t, set.Group(Source{Server: instance.ID{Name: "new"}}, later).Overflow())
}

func TestNamesAreMadeValidUTF8(t *testing.T) {
	set, now := NewSet(10, time.Hour), time.Now()
	for _, name := range []string{"pod\xff", "pod\xfe"} {
		set.Group(Source{Server: instance.ID{Name: name}}, now).Series(&Metric{Def: metric.RequestsTraced}, Labels{}).Add(1)
	}
	require.Len(t, set.groups, 1)
	assert.Contains(t, set.groups, Source{Server: instance.ID{Name: "pod\uFFFD"}})
}
