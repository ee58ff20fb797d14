package dynamoconnector

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/connector/connectortest"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/metric/metricdata/metricdatatest"

	"github.com/phasetree/phasetree/connector/dynamoconnector/internal/metadatatest"
	"github.com/phasetree/phasetree/internal/engine/dynamo"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/server/directory"
	"github.com/phasetree/phasetree/internal/server/target"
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

func TestRecordsAreJoinedToTheirTarget(t *testing.T) {
	server := func(name, ip string, worker bool) *directory.Server {
		return &directory.Server{
			Target: target.Target{Name: name}, Addresses: []netip.Addr{netip.MustParseAddr(ip)},
			Engine: &dynamo.Engine, Hosts: worker, Model: name + "'s",
		}
	}
	index := directory.NewIndex()
	defer index.Share()()
	joined := func(sender, claimed string) string {
		ctx, sink := t.Context(), new(consumertest.TracesSink)
		if sender != "" {
			ctx = client.NewContext(ctx, client.Info{Addr: &net.TCPAddr{IP: net.ParseIP(sender)}})
		}
		logs := asLogs(testbed.Lines(t, "dynamo/real/agg.request-trace.jsonl")[0])
		if claimed != "" {
			logs.ResourceLogs().At(0).Resource().Attributes().PutStr(attr.Instance, claimed)
		}
		c, err := NewFactory().CreateLogsToTraces(ctx, connectortest.NewNopSettings(NewFactory().Type()), &Config{}, sink)
		require.NoError(t, err)
		require.NoError(t, c.ConsumeLogs(ctx, logs))
		s := testbed.Spans(sink.AllTraces()...)[0]
		return spanio.TextOf(s.Resource.Resource().Attributes(), attr.Instance) + " " + s.Attr(attr.Model)
	}

	index.Put(server("a", "10.0.0.1", false))
	index.Put(server("worker", "10.0.0.1", true))
	assert.Equal(t, "a a's", joined("10.0.0.1", ""))
	assert.Equal(t, "a a's", joined("", ""), "from a file")
	assert.Equal(t, " ", joined("10.0.0.2", ""))
	assert.Equal(t, "other ", joined("", "other"))

	index.Put(server("b", "10.0.0.2", false))
	assert.Equal(t, "b b's", joined("10.0.0.2", ""))
	assert.Equal(t, " ", joined("", ""))
	assert.Equal(t, "b b's", joined("", "b"))
}

func TestFrontendsLogLinesAnnounceItsSpans(t *testing.T) {
	record, line := asLogs(testbed.Lines(t, "dynamo/request-trace.jsonl")[0]), asLogs([]byte("request received"))
	line.ResourceLogs().At(0).ScopeLogs().At(0).Scope().SetName("dynamo_llm::http::service::metrics")
	sink := new(consumertest.TracesSink)
	_, err := consume(t, sink, record, line, record)
	require.NoError(t, err)
	require.Len(t, sink.AllTraces(), 2)
	for i, td := range sink.AllTraces() {
		assert.Equal(t, spanio.StandIns{Engine: "dynamo", SpansExpected: i == 1}, spanio.StandInsOf(testbed.Spans(td)[0].Scope))
	}
}
