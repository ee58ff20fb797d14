//go:build e2e

// Package fetch runs explain and compare against a real Jaeger.
package fetch

import (
	"encoding/json"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/cli/compare"
	"github.com/phasetree/phasetree/internal/cli/explain"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func phasetree[Report any](t *testing.T, args ...string) (report Report) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(testbed.Run(t, nil, testbed.Path(t, "bin", "phasetree"), append(args, "--json")...)), &report))
	return report
}

func TestStraightFromJaeger(t *testing.T) {
	jaeger := testbed.StartJaeger(t)
	store := func(files ...string) {
		testbed.Run(t, nil, testbed.Path(t, "bin", "phasetree"), append([]string{"replay", "--keep-times", "--protocol", "grpc", "--to", jaeger.GRPC}, files...)...)
	}
	// The recordings keep their times, so all of them lie in this day.
	day := []string{"--since", "2027-01-04T00:00:00Z", "--until", "2027-01-05T00:00:00Z"}
	var runs []string
	for _, name := range []string{"first", "second", "longer", "longer-prompts", "slower", "slower-and-longer"} {
		runs = append(runs, testbed.Path(t, "internal", "cli", "compare", "testdata", name+".jsonl.gz"))
	}
	store(runs...)

	t.Run("a period gives what its files give", func(t *testing.T) {
		want := phasetree[explain.Report](t, append([]string{"explain"}, runs...)...)
		got := phasetree[explain.Report](t, append([]string{"explain", jaeger.URL}, day...)...)
		require.Greater(t, want.Requests, 1000, "more than a page")
		require.Equal(t, want.Requests, got.Requests)
		for i, p := range want.Groups[0].Phases {
			assert.InDelta(t, p.P95, got.Groups[0].Phases[i].P95, 1e-5, p.Phase)
		}
	})

	t.Run("one trace is shown alone, with the causes that its file gives", func(t *testing.T) {
		want := phasetree[explain.Report](t, "explain", runs[2], "--sort", "queue", "--slowest", "1").Slowest[0]
		got := phasetree[explain.Report](t, "explain", jaeger.URL+"/trace/"+want.TraceID)
		require.Len(t, got.Slowest, 1)
		assert.Equal(t, want.RequestID, got.Slowest[0].RequestID)
		require.NotEmpty(t, want.Causes)
		require.Len(t, got.Slowest[0].Causes, len(want.Causes))
		for i, cause := range got.Slowest[0].Causes {
			assert.Equal(t, want.Causes[i].Cause, cause.Cause)
		}
	})

	t.Run("compare splits what it fetches", func(t *testing.T) {
		report := phasetree[compare.Report](t, append([]string{"compare", jaeger.URL, "--service", "vllm", "--split", "service.version"}, day...)...)
		tpot := report.Groups[0].Measures[4]
		require.Equal(t, "tpot", tpot.Measure)
		assert.InDelta(t, 0.3, tpot.Change.Value, 0.05)
	})

	t.Run("the last hour is read whole, over many pages", func(t *testing.T) {
		const n = 12_000
		random, all := rand.New(rand.NewPCG(1, 1)), ptrace.NewTraces()
		for i := range n {
			td := testbed.VLLMRequest("service.name", "many")
			for span := range spanio.All(td) {
				start := time.Now().Add(-time.Minute - time.Duration(random.Int64N(int64(50*time.Minute))))
				span.SetSpanID(pcommon.SpanID{1})
				span.Attributes().PutDouble(attr.LatencyQueue, 0.1)
				span.Attributes().PutDouble(attr.LatencyTTFT, 0.2)
				span.Attributes().PutDouble(attr.LatencyE2E, 1)
				span.SetTraceID(pcommon.TraceID{1, byte(i >> 8), byte(i)})
				span.SetStartTimestamp(pcommon.NewTimestampFromTime(start))
				span.SetEndTimestamp(pcommon.NewTimestampFromTime(start.Add(time.Second)))
			}
			td.ResourceSpans().MoveAndAppendTo(all.ResourceSpans())
		}
		text, err := new(ptrace.JSONMarshaler).MarshalTraces(all)
		require.NoError(t, err)
		store(testbed.WriteFile(t, "many.json", string(text)))
		assert.Equal(t, n, phasetree[explain.Report](t, "explain", jaeger.URL, "--service", "many").Requests)
	})
}
