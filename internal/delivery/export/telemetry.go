package export

import (
	"context"
	"errors"

	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// Why an acknowledged span was lost.
const (
	reasonInvalid  = "invalid"
	reasonTooLarge = "too_large"
	reasonRejected = "rejected"
	reasonDamaged  = "damaged"
)

// telemetry has the names and labels of exporterhelper's, which dashboards already read.
type telemetry struct {
	exporter             attribute.KeyValue
	sent, lost, notTaken metric.Int64Counter
	gauges               metric.Registration
}

func newTelemetry(ctx context.Context, set exporter.Settings, size func() int64, capacity int64) (*telemetry, error) {
	t := &telemetry{exporter: attribute.String("exporter", set.ID.String())}
	meter := set.MeterProvider.Meter("github.com/phasetree/phasetree/internal/delivery/export")
	var errs [6]error
	t.sent, errs[0] = meter.Int64Counter("otelcol_exporter_sent_spans", metric.WithUnit("{span}"), metric.WithDescription("Spans that the backend took."))
	t.lost, errs[1] = meter.Int64Counter("otelcol_exporter_send_failed_spans", metric.WithUnit("{span}"), metric.WithDescription("Acknowledged spans that are lost."))
	t.notTaken, errs[2] = meter.Int64Counter("otelcol_exporter_enqueue_failed_spans", metric.WithUnit("{span}"), metric.WithDescription("Spans refused, for the sender to retry."))
	var sizeGauge, capacityGauge metric.Int64ObservableGauge
	sizeGauge, errs[3] = meter.Int64ObservableGauge("otelcol_exporter_queue_size", metric.WithUnit("{batch}"), metric.WithDescription("Size of the queue, as its sizer counts."))
	capacityGauge, errs[4] = meter.Int64ObservableGauge("otelcol_exporter_queue_capacity", metric.WithUnit("{batch}"), metric.WithDescription("Capacity of the queue, as its sizer counts."))
	labels := metric.WithAttributes(t.exporter, attribute.String("data_type", "traces"))
	t.gauges, errs[5] = meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		o.ObserveInt64(sizeGauge, size(), labels)
		o.ObserveInt64(capacityGauge, capacity, labels)
		return nil
	}, sizeGauge, capacityGauge)
	t.countSent(ctx, 0)
	return t, errors.Join(errs[:]...)
}

func (t *telemetry) countSent(ctx context.Context, spans int) {
	t.sent.Add(ctx, int64(spans), metric.WithAttributes(t.exporter))
}

func (t *telemetry) countNotTaken(ctx context.Context, spans int) {
	t.notTaken.Add(ctx, int64(spans), metric.WithAttributes(t.exporter))
}

func (t *telemetry) countLost(ctx context.Context, reason string, spans int) {
	if spans > 0 {
		t.lost.Add(ctx, int64(spans), metric.WithAttributes(t.exporter, attribute.String("reason", reason)))
	}
}
