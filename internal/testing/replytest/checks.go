package replytest

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/proxy/report"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// Case is an exchange and its outline: each phase's length in ms, with ~ for an
// estimate, and then any error.type, as in "queue=~10 prefill=100 aborted".
type Case struct {
	Exchange Exchange
	Want     string
}

// Cases holds cases by name.
type Cases map[string]Case

// Is makes a case.
func (x Exchange) Is(outline string) Case { return Case{x, outline} }

// Run checks each case.
func (cases Cases) Run(t *testing.T) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			r := c.Exchange.Record(t)
			var parts []string
			for _, p := range r.Phases {
				parts = append(parts, fmt.Sprintf("%s=%s%d", p.Kind, map[phase.Timing]string{phase.Estimated: "~"}[p.Timing], p.Duration().Round(time.Millisecond).Milliseconds()))
			}
			assert.Equal(t, c.Want, strings.TrimSpace(strings.Join(parts, " ")+" "+r.Outcome.Type))
			if len(r.Phases) == 0 {
				assert.NotEmpty(t, r.Note, "a request with no phases says why")
			}
		})
	}
}

// Describe shows all that a record's spans say, but for their random ids.
func Describe(record *report.Record) string {
	var out strings.Builder
	ms := func(at pcommon.Timestamp) float64 { return phase.Between(record.Start, at).Seconds() * 1000 }
	for i, span := range testbed.Spans(report.Traces([]*report.Record{record})) {
		from, to := ms(span.StartTimestamp()), ms(span.EndTimestamp())
		if i > 0 {
			fmt.Fprintln(&out, strings.TrimRight(fmt.Sprintf("  - %-9s %7.1f to %7.1f ms  %s %s", span.Attr(attr.Phase), from, to, span.Attr(attr.Timing), span.Attr(attr.ErrorType)), " "))
			continue
		}
		fmt.Fprintln(&out, strings.TrimRight(fmt.Sprintf("  %s: %.1f ms  %s", span.Name(), to, span.Status().Message()), " "))
		for key, value := range span.Attributes().All() {
			fmt.Fprintf(&out, "    %s = %s\n", key, value.AsString())
		}
	}
	return out.String()
}

var prose = regexp.MustCompile(`"(?:content|prompt|input|response|text|message|error)": ?"([^"]{12})`)

// MatchGolden compares what an engine's exchanges give with testdata/replies.golden.
// It also checks that they give the same byte by byte, and that none of their text is kept.
func MatchGolden(t *testing.T, exchanges []Exchange) {
	t.Helper()
	var got strings.Builder
	texts := 0
	for _, x := range exchanges {
		described := Describe(x.Record(t))
		fmt.Fprintf(&got, "%s\n%s\n", x.Name, described)
		assert.Equal(t, described, Describe(x.record(t, 1)), "%s, one byte at a time", x.Name)
		for _, text := range prose.FindAllStringSubmatch(x.Request.Body+x.body(), -1) {
			assert.NotContains(t, described, text[1], x.Name)
			texts++
		}
	}
	assert.Positive(t, texts)
	const path = "testdata/replies.golden"
	if *testbed.Update {
		require.NoError(t, os.WriteFile(path, []byte(got.String()), 0o600))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, string(want), got.String())
}

// Metrics shows each series that the exchanges give: a counter's value, or a histogram's count and sum.
func Metrics(tb testing.TB, exchanges ...Exchange) map[string]string {
	tb.Helper()
	meter := report.NewMeter()
	for _, x := range exchanges {
		x.Start = 0 // so that no series has expired
		meter.Observe(x.Record(tb))
	}
	found := map[string]string{}
	for _, m := range meter.Collect(Epoch).ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().All() {
		name := func(attrs pcommon.Map) string {
			parts := []string{m.Name()}
			for _, key := range []string{attr.Model, attr.Phase, attr.Outcome} {
				if v, ok := attrs.Get(key); ok {
					parts = append(parts, v.Str())
				}
			}
			return strings.Join(parts, " ")
		}
		if m.Type() == pmetric.MetricTypeSum {
			for _, p := range m.Sum().DataPoints().All() {
				found[name(p.Attributes())] = fmt.Sprint(p.IntValue())
			}
			continue
		}
		for _, p := range m.Histogram().DataPoints().All() {
			found[name(p.Attributes())] = fmt.Sprintf("%d, %.2fs", p.Count(), p.Sum())
		}
	}
	return found
}
