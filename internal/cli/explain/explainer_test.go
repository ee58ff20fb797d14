package explain

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

func TestLatePhasesFindTheirRequestAmongManyOthers(t *testing.T) {
	for name, specs := range map[string][]workload.Spec{
		"a few among many":      {{Engine: "tgi", Requests: 3}, {Engine: "vllm", First: 10, Requests: 25_000}},
		"many in each document": {{Engine: "triton", Requests: 32_000}},
	} {
		e := New(Options{})
		for _, spec := range specs {
			spec.Tokens = 2
			for _, td := range spec.Batches(map[string]int{"triton": 1 << 20}[spec.Engine] + 512) {
				e.Add(td)
			}
		}
		report := e.Report()
		require.Len(t, report.Groups, len(specs), name)
		for i, g := range report.Groups {
			assert.Equal(t, specs[i].Requests, g.Total.Count, name)
			assert.Equal(t, specs[i].Requests, g.Unexplained.Count, "%s: requests with phases", name)
		}
	}
}

func TestEndlessModelNamesShareOneGroup(t *testing.T) {
	td := workload.Spec{Engine: "vllm", Requests: maxGroups + 50, Tokens: 2}.Batches(1 << 20)[0]
	for i, s := range testbed.Spans(td) {
		s.Attributes().PutStr(attr.Model, strconv.Itoa(i))
	}
	e := New(Options{})
	e.Add(td)
	report := e.Report()
	assert.Len(t, report.Groups, maxGroups+1)
	assert.Equal(t, 50, report.Groups[0].Total.Count)
}

// slowLink is many copies of a recording of a decode server whose link is slow,
// one after another and latest first, as some backends return them.
func slowLink(t *testing.T, copies int) (batches []ptrace.Traces, span phase.Interval) {
	t.Helper()
	recorded := testbed.Spans(testbed.Batches(t, "vllm/0.36/pd-slow-link-brisk.otlp.jsonl")...)
	recorded = slices.DeleteFunc(recorded, func(s testbed.Span) bool { return s.Attr(attr.MaxTokens) == "1" })
	for n := copies - 1; n >= 0; n-- {
		batch := spantest.BatchOf(recorded...)
		for _, s := range testbed.Spans(batch) {
			s.Resource.Resource().Attributes().PutStr(attr.Instance, "chat")
			s.Resource.Resource().Attributes().PutStr(attr.Role, "decode")
			id := s.TraceID()
			id[0] = byte(n)
			s.SetTraceID(id)
			s.SetStartTimestamp(phase.After(s.StartTimestamp(), time.Duration(n)*10*time.Second))
			s.SetEndTimestamp(phase.After(s.EndTimestamp(), time.Duration(n)*10*time.Second))
			span = phase.Interval{Start: min(cmp.Or(span.Start, math.MaxInt64), s.StartTimestamp()), End: max(span.End, s.EndTimestamp())}
		}
		batches = append(batches, batch)
	}
	return batches, span
}

func countsByPhase(report *Report) map[string]int {
	counts := map[string]int{}
	for _, g := range report.Groups {
		for _, p := range g.Phases {
			counts[p.Phase] += p.Count
		}
	}
	return counts
}

func TestLongRecordingInAnyOrderGivesTheCollectorsPhases(t *testing.T) {
	batches, _ := slowLink(t, 50)
	collector, want := spantest.New(t, assemble.Settings{}), map[string]int{}
	for _, td := range slices.Backward(batches) {
		collector.Send(td).Pass(10 * time.Second)
	}
	for _, s := range collector.Finish() {
		if spantest.IsPhase(s) {
			want[s.Attr(attr.Phase)]++
		}
	}
	assert.Equal(t, map[string]int{"queue_or_transfer": 3000, "decode": 3000}, want)

	e := New(Options{})
	for _, td := range batches {
		e.Add(td)
	}
	assert.Equal(t, want, countsByPhase(e.Report()))
}

func TestOurMetricsAmongTheInputsAreTheServersPage(t *testing.T) {
	batches, span := slowLink(t, 1)
	e := New(Options{})
	e.Add(batches[0])
	for i, at := range []pcommon.Timestamp{span.Start, phase.After(span.End, 2*time.Second)} {
		md := pmetric.NewMetrics()
		metrics := md.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Metrics()
		point := metric.EnginePhaseDuration.Append(metrics).Histogram().DataPoints().AppendEmpty()
		require.NoError(t, point.Attributes().FromRaw(map[string]any{attr.Instance: "chat", attr.Phase: "kv_transfer"}))
		point.SetTimestamp(at)
		point.SetCount(uint64(60 * i))
		point.SetSum(float64(60*i) * 0.55)
		e.AddMetrics(md)
	}
	assert.Equal(t, map[string]int{"kv_transfer": 60, "decode": 60}, countsByPhase(e.Report()))
}
