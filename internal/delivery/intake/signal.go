package intake

import (
	"context"

	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"go.opentelemetry.io/collector/receiver/receiverhelper"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Consumers holds nil for each signal that is not taken.
type Consumers struct {
	Traces  consumer.Traces
	Metrics consumer.Metrics
	Logs    consumer.Logs
}

// Paths says which signal an OTLP/HTTP server takes where.
type Paths struct{ Traces, Metrics, Logs string }

type signal struct {
	service string
	shape   *shape
	// request makes an empty request, and the function that passes it on once it is decoded.
	request func(Consumers, *receiverhelper.ObsReport) (request, func(context.Context) error)
}

type request interface {
	UnmarshalProto([]byte) error
	UnmarshalJSON([]byte) error
}

const reportedFormat = "protobuf"

var (
	traces = &signal{"opentelemetry.proto.collector.trace.v1.TraceService", tracesShape,
		func(next Consumers, report *receiverhelper.ObsReport) (request, func(context.Context) error) {
			r := ptraceotlp.NewExportRequest()
			return r, func(ctx context.Context) error {
				return consume(ctx, r.Traces(), r.Traces().SpanCount(), report.StartTracesOp, next.Traces.ConsumeTraces, report.EndTracesOp)
			}
		}}
	metrics = &signal{"opentelemetry.proto.collector.metrics.v1.MetricsService", metricsShape,
		func(next Consumers, report *receiverhelper.ObsReport) (request, func(context.Context) error) {
			r := pmetricotlp.NewExportRequest()
			return r, func(ctx context.Context) error {
				return consume(ctx, r.Metrics(), r.Metrics().DataPointCount(), report.StartMetricsOp, next.Metrics.ConsumeMetrics, report.EndMetricsOp)
			}
		}}
	logs = &signal{"opentelemetry.proto.collector.logs.v1.LogsService", logsShape,
		func(next Consumers, report *receiverhelper.ObsReport) (request, func(context.Context) error) {
			r := plogotlp.NewExportRequest()
			return r, func(ctx context.Context) error {
				return consume(ctx, r.Logs(), r.Logs().LogRecordCount(), report.StartLogsOp, next.Logs.ConsumeLogs, report.EndLogsOp)
			}
		}}
)

func (s *signal) method() string { return "/" + s.service + "/Export" }

func consume[T any](ctx context.Context, batch T, items int,
	start func(context.Context) context.Context, next func(context.Context, T) error, end func(context.Context, string, int, error),
) error {
	if items == 0 {
		return nil
	}
	ctx = start(ctx)
	err := next(ctx, batch)
	end(ctx, reportedFormat, items, err)
	return err
}

// pipelineStatus is the stock receiver's answer to an error of the pipeline, and nil for none.
func pipelineStatus(err error) *status.Status {
	if s, ok := status.FromError(err); ok {
		return s
	}
	if consumererror.IsPermanent(err) {
		return status.New(codes.Internal, err.Error())
	}
	return status.New(codes.Unavailable, err.Error())
}
