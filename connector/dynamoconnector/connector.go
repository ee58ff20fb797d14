package dynamoconnector

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"

	"github.com/phasetree/phasetree/connector/dynamoconnector/internal/metadata"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/dynamo"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/directory"
)

type recordConnector struct {
	component.StartFunc
	backend   dynamo.Backend
	next      consumer.Traces
	logger    *zap.Logger
	telemetry *metadata.TelemetryBuilder
	warn      sync.Once
	// exported is when Dynamo last showed that it exports spans, in Unix nanoseconds.
	exported atomic.Int64
}

func (*recordConnector) Capabilities() consumer.Capabilities { return consumer.Capabilities{} }

func (c *recordConnector) Shutdown(context.Context) error {
	c.telemetry.Shutdown()
	return nil
}

func (c *recordConnector) ConsumeLogs(ctx context.Context, logs plog.Logs) error {
	if dynamo.ExportsSpans(logs) {
		c.exported.Store(time.Now().UnixNano())
	}
	converter := dynamo.Converter{
		Backend:       c.backend,
		SpansExpected: time.Since(time.Unix(0, c.exported.Load())) < engine.SpansLinger,
		Stamp: func(resource ptrace.ResourceSpans) {
			directory.StampRecords(resource, directory.Sender(ctx), &dynamo.Engine)
		},
	}
	tally, err := converter.Convert(logs, func(td ptrace.Traces) error { return c.next.ConsumeTraces(ctx, td) })
	if err != nil {
		return err
	}
	if tally.Fault != nil {
		c.warn.Do(func() {
			c.logger.Warn("Skipped a malformed record; further ones are only counted. If it was cut off, raise the file_log receiver's max_log_size", zap.Error(tally.Fault))
		})
	}
	add := func(counter metric.Int64Counter, n int, key, value string) {
		if n > 0 {
			counter.Add(ctx, int64(n), metric.WithAttributes(attribute.String(key, value)))
		}
	}
	add(c.telemetry.ConnectorDynamoRecords, tally.Requests, "outcome", "request")
	add(c.telemetry.ConnectorDynamoRecords, tally.OtherEvents, "outcome", "other_event")
	add(c.telemetry.ConnectorDynamoRecords, tally.NoRecords, "outcome", "no_record")
	add(c.telemetry.ConnectorDynamoRecords, tally.Malformed, "outcome", "malformed")
	for reason := range phase.NumReasons {
		add(c.telemetry.ConnectorDynamoSkips, tally.Skips[reason], "reason", reason.String())
	}
	return nil
}
