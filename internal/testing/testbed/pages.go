package testbed

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

// Page is the text of NAME.prom, in the testdata/pages of any engine's package.
func Page(tb testing.TB, name string) string {
	tb.Helper()
	text, err := os.ReadFile(pagePaths(tb, name)[0])
	require.NoError(tb, err)
	return string(text)
}

func pagePaths(tb testing.TB, pattern string) []string {
	tb.Helper()
	paths, err := filepath.Glob(Path(tb, "internal", "engine", "*", "testdata", "pages", pattern+".prom"))
	require.NoError(tb, err)
	require.NotEmpty(tb, paths, pattern)
	return paths
}

// PageNames lists the pages of all engines.
func PageNames(tb testing.TB) []string {
	tb.Helper()
	names := pagePaths(tb, "*")
	for i, name := range names {
		names[i] = strings.TrimSuffix(filepath.Base(name), ".prom")
	}
	return names
}

// Sample is a data point of any type, with its surroundings.
type Sample struct {
	Metric           pmetric.Metric
	Labels, Resource map[string]string
	Start, Time      pcommon.Timestamp
	Stale            bool
	// Value is the sum of a histogram or summary.
	Value float64
	Count uint64
	// Bounds are a summary's quantiles, and Buckets then their values.
	Bounds, Buckets []float64
}

// Series names the sample's series within its resource.
func (s Sample) Series() string {
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		labels = append(labels, fmt.Sprintf("%s=%q", key, s.Labels[key]))
	}
	return s.Metric.Name() + "{" + strings.Join(labels, ",") + "}"
}

// String shows all but the times.
func (s Sample) String() string {
	switch {
	case s.Stale:
		return s.Series() + " stale"
	case s.Buckets != nil:
		return fmt.Sprintf("%s sum=%v count=%d bounds=%v buckets=%v", s.Series(), s.Value, s.Count, s.Bounds, s.Buckets)
	default:
		return fmt.Sprintf("%s %v", s.Series(), s.Value)
	}
}

// Samples lists the points of some batches, in order.
func Samples(batches ...pmetric.Metrics) []Sample {
	var samples []Sample
	for _, batch := range batches {
		for _, resource := range batch.ResourceMetrics().All() {
			attributes := texts(resource.Resource().Attributes())
			for _, scope := range resource.ScopeMetrics().All() {
				for _, m := range scope.Metrics().All() {
					samples = appendSamples(samples, Sample{Metric: m, Resource: attributes})
				}
			}
		}
	}
	return samples
}

func appendSamples(samples []Sample, s Sample) []Sample {
	numbers := pmetric.NewNumberDataPointSlice()
	switch s.Metric.Type() {
	case pmetric.MetricTypeGauge:
		numbers = s.Metric.Gauge().DataPoints()
	case pmetric.MetricTypeSum:
		numbers = s.Metric.Sum().DataPoints()
	case pmetric.MetricTypeHistogram:
		for _, p := range s.Metric.Histogram().DataPoints().All() {
			s.Value, s.Count, s.Bounds, s.Buckets = p.Sum(), p.Count(), p.ExplicitBounds().AsRaw(), []float64{}
			for _, n := range p.BucketCounts().All() {
				s.Buckets = append(s.Buckets, float64(n))
			}
			samples = append(samples, s.at(p))
		}
	case pmetric.MetricTypeSummary:
		for _, p := range s.Metric.Summary().DataPoints().All() {
			s.Value, s.Count, s.Bounds, s.Buckets = p.Sum(), p.Count(), nil, []float64{}
			for _, q := range p.QuantileValues().All() {
				s.Bounds, s.Buckets = append(s.Bounds, q.Quantile()), append(s.Buckets, q.Value())
			}
			samples = append(samples, s.at(p))
		}
	}
	for _, p := range numbers.All() {
		s.Value = p.DoubleValue() + float64(p.IntValue())
		samples = append(samples, s.at(p))
	}
	return samples
}

func (s Sample) at(p interface {
	Attributes() pcommon.Map
	StartTimestamp() pcommon.Timestamp
	Timestamp() pcommon.Timestamp
	Flags() pmetric.DataPointFlags
},
) Sample {
	s.Labels, s.Start, s.Time, s.Stale = texts(p.Attributes()), p.StartTimestamp(), p.Timestamp(), p.Flags().NoRecordedValue()
	return s
}

func texts(attributes pcommon.Map) map[string]string {
	texts := map[string]string{}
	for key, value := range attributes.All() {
		texts[key] = value.AsString()
	}
	return texts
}

// Multiplied scales a page's counters and histograms.
func Multiplied(page string, by int64) string {
	var out strings.Builder
	var grows bool
	for line := range strings.Lines(page) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "# TYPE") {
			grows = strings.HasSuffix(line, " counter") || strings.HasSuffix(line, " histogram")
		}
		cut := strings.LastIndexByte(line, ' ') + 1
		if value, err := strconv.ParseFloat(line[cut:], 64); err == nil && grows && !strings.HasPrefix(line, "#") {
			line = fmt.Sprint(line[:cut], value*float64(by))
		}
		out.WriteString(line + "\n")
	}
	return out.String()
}
