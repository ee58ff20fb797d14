// Package pagetest tests an engine's table of metrics on pages. Those in the
// engine's testdata/pages are also put through the tests of the scraper.
package pagetest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/scrape/mapping"
	"github.com/phasetree/phasetree/internal/scrape/page"
	"github.com/phasetree/phasetree/internal/server/target"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// Server maps one server's pages, one after another.
type Server struct {
	// Target holds what is declared of it.
	Target target.Target

	page   page.Page
	plan   *mapping.Plan
	totals mapping.Totals
	now    pcommon.Timestamp
}

// Result is what a page gave.
type Result struct {
	*mapping.Plan
	Page *page.Page

	tb      testing.TB
	samples []testbed.Sample
}

// Map maps the first page of a server of which nothing is declared.
func Map(tb testing.TB, text string) Result {
	tb.Helper()
	return new(Server).Map(tb, text)
}

// Map maps the next page.
func (s *Server) Map(tb testing.TB, text string) Result {
	tb.Helper()
	layout := s.page.Layout
	require.NoError(tb, s.page.Read([]byte(text), strings.HasSuffix(text, "# EOF\n"), 1e6))
	if s.page.Layout != layout {
		s.Target.Name = "s"
		s.plan = mapping.NewPlan(s.page.Layout, &s.Target)
	}
	s.now += pcommon.Timestamp(15 * time.Second)
	batch := pmetric.NewMetrics()
	metrics := batch.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Metrics()
	s.totals.Append(metrics, s.plan, &s.page, s.now)
	s.plan.AppendUp(metrics, true, s.now)
	return Result{s.plan, &s.page, tb, testbed.Samples(batch)}
}

// All lists the samples of a metric whose labels have all the given values.
func (r Result) All(def *metric.Def, values ...string) []testbed.Sample {
	return slices.DeleteFunc(slices.Clone(r.samples), func(s testbed.Sample) bool {
		return s.Metric.Name() != def.Name || slices.ContainsFunc(values, func(v string) bool { return !strings.Contains(s.Series(), `="`+v+`"`) })
	})
}

// Only is the one sample that All lists.
func (r Result) Only(def *metric.Def, values ...string) testbed.Sample {
	r.tb.Helper()
	found := r.All(def, values...)
	require.Len(r.tb, found, 1, "%s %v in\n%s", def.Name, values, r)
	return found[0]
}

// Is checks the value, or a histogram's sum, of the Only sample.
func (r Result) Is(want float64, def *metric.Def, values ...string) {
	r.tb.Helper()
	assert.InDelta(r.tb, want, r.Only(def, values...).Value, 1e-6, "%s %v", def.Name, values)
}

// Outcomes adds up the finished requests whose labels have all the given values.
func (r Result) Outcomes(values ...string) map[string]float64 {
	outcomes := map[string]float64{}
	for _, s := range r.All(metric.RequestsFinished, values...) {
		outcomes[s.Labels[attr.Outcome]] += s.Value
	}
	return outcomes
}

// String has a line for each sample.
func (r Result) String() string {
	var out strings.Builder
	for _, s := range r.samples {
		fmt.Fprintln(&out, s)
	}
	return out.String()
}

// Golden compares what each page in testdata/pages gives with the text file beside it.
func Golden(t *testing.T) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join("testdata", "pages", "*.prom"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		stem := strings.TrimSuffix(path, ".prom")
		name := filepath.Base(stem)
		t.Run(name, func(t *testing.T) {
			got := Map(t, testbed.Page(t, name)).String()
			if *testbed.Update {
				require.NoError(t, os.WriteFile(stem+".txt", []byte(got), 0o600))
			}
			want, err := os.ReadFile(stem + ".txt")
			require.NoError(t, err)
			assert.Equal(t, string(want), got)
		})
	}
}

// Histogram writes a series with some observations. labels are as between a sample's braces.
func Histogram(name, labels string, bounds []float64, observations ...float64) string {
	var out strings.Builder
	fmt.Fprintf(&out, "# TYPE %s histogram\n", name)
	for _, bound := range bounds {
		within := slices.DeleteFunc(slices.Clone(observations), func(v float64) bool { return v > bound })
		fmt.Fprintf(&out, "%s_bucket{le=\"%v\",%s} %d\n", name, bound, labels, len(within))
	}
	sum := 0.0
	for _, v := range observations {
		sum += v
	}
	fmt.Fprintf(&out, "%s_count{%s} %d\n%[1]s_sum{%[2]s} %[4]v\n", name, labels, len(observations), sum)
	return out.String()
}
