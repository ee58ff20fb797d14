package dynamoconnector

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/metric/metricdata/metricdatatest"

	"github.com/phasetree/phasetree/connector/dynamoconnector/internal/metadatatest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestConfig(t *testing.T) {
	for _, entry := range []string{"dynamo", "dynamo/sglang"} {
		_, err := testbed.LoadConfig(t, NewFactory(), entry)
		require.NoError(t, err)
	}
	_, err := testbed.LoadConfig(t, NewFactory(), "dynamo/bad")
	assert.ErrorContains(t, err, "use vllm, sglang or tensorrt_llm")
}

func asLogs(lines ...[]byte) plog.Logs {
	logs := plog.NewLogs()
	records := logs.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords()
	for _, line := range lines {
		records.AppendEmpty().Body().SetStr(string(line))
	}
	return logs
}

func consume(t *testing.T, next consumer.Traces, batches ...plog.Logs) (*componenttest.Telemetry, error) {
	t.Helper()
	telemetry := componenttest.NewTelemetry()
	t.Cleanup(func() { require.NoError(t, telemetry.Shutdown(context.WithoutCancel(t.Context()))) })
	c, err := NewFactory().CreateLogsToTraces(t.Context(), metadatatest.NewSettings(telemetry), &Config{Backend: "vllm"}, next)
	require.NoError(t, err)
	for _, logs := range batches {
		err = errors.Join(err, c.ConsumeLogs(t.Context(), logs))
	}
	return telemetry, err
}

func TestOTLPLogsAndLinesOfAFileGiveTheSameSpans(t *testing.T) {
	var viaOTLP []plog.Logs
	for _, line := range testbed.Lines(t, "dynamo/request-trace.otlp-logs.jsonl") {
		logs, err := new(plog.JSONUnmarshaler).UnmarshalLogs(line)
		require.NoError(t, err)
		viaOTLP = append(viaOTLP, logs)
	}
	spansOf := func(batches ...plog.Logs) (spans []ptrace.Span) {
		sink := new(consumertest.TracesSink)
		_, err := consume(t, sink, batches...)
		require.NoError(t, err)
		for _, s := range testbed.Spans(sink.AllTraces()...) {
			name, _ := s.Resource.Resource().Attributes().Get("service.name")
			assert.Equal(t, "dynamo", name.Str())
			spans = append(spans, ptrace.NewSpan())
			s.CopyTo(spans[len(spans)-1])
		}
		return spans
	}
	want := spansOf(viaOTLP...)
	assert.Len(t, want, 30)
	assert.Equal(t, want, spansOf(asLogs(testbed.Lines(t, "dynamo/request-trace.jsonl")[:11]...)))
}

func TestBadLinesAreCountedAndCostOnlyThemselves(t *testing.T) {
	lines := testbed.Lines(t, "dynamo/request-trace.jsonl")
	sink := new(consumertest.TracesSink)
	telemetry, err := consume(t, sink, asLogs(lines[0][:300], []byte("INFO started"), lines[10], lines[0]))
	require.NoError(t, err)
	assert.Equal(t, 4, sink.SpanCount())
	var want []metricdata.DataPoint[int64]
	for _, outcome := range []string{"malformed", "no_record", "other_event", "request"} {
		want = append(want, metricdata.DataPoint[int64]{Value: 1, Attributes: attribute.NewSet(attribute.String("outcome", outcome))})
	}
	metadatatest.AssertEqualConnectorDynamoRecords(t, telemetry, want, metricdatatest.IgnoreTimestamp())
}

func TestGzipMembersGiveTheirRecordsInBoundedExports(t *testing.T) {
	line := slices.Concat(testbed.Lines(t, "dynamo/request-trace.jsonl")[2], []byte("\n")) // One span.
	member, sink := testbed.Gzip(t, bytes.Repeat(line, 3000)), new(consumertest.TracesSink)
	telemetry, err := consume(t, sink, asLogs(member, member[:20], testbed.Gzip(t, make([]byte, 33<<20)), member))
	require.NoError(t, err)
	assert.Equal(t, 6000, sink.SpanCount())
	assert.Len(t, sink.AllTraces(), 3)
	records, err := telemetry.GetMetric("otelcol_connector_dynamo_records")
	require.NoError(t, err)
	assert.True(t, slices.ContainsFunc(records.Data.(metricdata.Sum[int64]).DataPoints, func(p metricdata.DataPoint[int64]) bool {
		outcome, _ := p.Attributes.Value("outcome")
		return outcome.AsString() == "malformed" && p.Value == 2
	}))
}

func TestRefusalReachesTheSender(t *testing.T) {
	refusal := errors.New("busy")
	_, err := consume(t, consumertest.NewErr(refusal), asLogs(testbed.Lines(t, "dynamo/request-trace.jsonl")...))
	assert.ErrorIs(t, err, refusal)
}
