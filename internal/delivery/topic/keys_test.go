package topic

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine/dynamo"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func keys(td ptrace.Traces) []string { return slices.Sorted(maps.Keys(ByServer(td))) }

func TestServersHaveOneKeyEach(t *testing.T) {
	td := ptrace.NewTraces()
	for _, resource := range [][]string{
		{attr.Instance, "chat", attr.PodName, "chat-0", attr.Namespace, "prod"},
		{attr.Instance, "chat", attr.PodName, "chat-0-1", attr.Namespace, "prod"},
		{attr.PodName, "chat", attr.Namespace, "staging"},
		{attr.ServiceInstanceID, "gpu-7"},
	} {
		testbed.VLLMRequest(resource...).ResourceSpans().MoveAndAppendTo(td.ResourceSpans())
	}
	got := map[string]int{}
	for key, batch := range ByServer(td) {
		got[key] = batch.SpanCount()
	}
	assert.Equal(t, map[string]int{"server/prod.chat": 2, "server/staging.chat": 1, "server/gpu-7": 1}, got)
}

func TestSpansOfNoServerMeetTheirTraceAndKeepTheirSurroundings(t *testing.T) {
	describe := func(batches ...ptrace.Traces) (lines []string) {
		for _, s := range testbed.Spans(batches...) {
			line, err := new(ptrace.JSONMarshaler).MarshalTraces(spantest.BatchOf(s))
			require.NoError(t, err)
			lines = append(lines, string(line))
		}
		slices.Sort(lines)
		return lines
	}
	keyOfTrace, used := map[pcommon.TraceID]string{}, map[string]bool{}
	for _, td := range testbed.Batches(t, "sglang/pd-level3.otlp.jsonl", "tgi/requests.otlp.jsonl", "triton/llm.otlp.jsonl") {
		want, batches := describe(td), ByServer(td)
		assert.Equal(t, want, describe(slices.Collect(maps.Values(batches))...))
		for key, batch := range batches {
			for _, s := range testbed.Spans(batch) {
				if first, seen := keyOfTrace[s.TraceID()]; seen {
					require.Equal(t, first, key)
				}
				keyOfTrace[s.TraceID()], used[key] = key, true
			}
		}
	}
	assert.Greater(t, len(used), traceGroups/3)
}

func TestRecordsMeetTheirSpans(t *testing.T) {
	logs, err := new(plog.JSONUnmarshaler).UnmarshalLogs(testbed.Lines(t, "dynamo/request-trace.otlp-logs.jsonl")[0])
	require.NoError(t, err)
	records, err := dynamo.Engine.Records.FromLogs(logs, "")
	require.NoError(t, err)
	assert.Equal(t, []string{"engine/dynamo"}, keys(records))

	for _, s := range testbed.Spans(testbed.Batches(t, "dynamo/real/agg.otlp.jsonl.gz")...) {
		if s.Name() == "http-request" {
			s.Resource.Resource().Attributes().PutStr(attr.PodName, "frontend-1")
			require.Equal(t, []string{"engine/dynamo"}, keys(spantest.BatchOf(s)))
			return
		}
	}
	t.Fatal("the capture has no request span")
}
