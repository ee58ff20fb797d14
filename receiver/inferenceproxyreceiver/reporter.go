package inferenceproxyreceiver

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receiverhelper"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/proxy"
	"github.com/phasetree/phasetree/internal/proxy/report"
	"github.com/phasetree/phasetree/receiver/inferenceproxyreceiver/internal/metadata"
)

const (
	// queueSize requests take about 5 MB.
	queueSize = 4096
	maxBatch  = 256
)

// reporter does all the work that a request need not wait for. Spans have a
// queue of their own, so that a stuck traces pipeline costs no metrics.
type reporter struct {
	traces  consumer.Traces  // nil without a traces pipeline
	metrics consumer.Metrics // nil without a metrics pipeline

	instance   string
	identifier *report.Identifier
	meter      *report.Meter
	logger     *zap.Logger
	obs        *receiverhelper.ObsReport
	telemetry  *metadata.TelemetryBuilder

	calls    chan *proxy.Call
	sampled  chan *report.Record
	stopping chan struct{}
	placed   chan struct{} // closed once the last call has been counted
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	dropping atomic.Bool
}

func newReporter(settings receiver.Settings, instance string, identifier *report.Identifier) (*reporter, error) {
	obs, err := receiverhelper.NewObsReport(receiverhelper.ObsReportSettings{ReceiverID: settings.ID, Transport: "http", LongLivedCtx: true, ReceiverCreateSettings: settings})
	if err != nil {
		return nil, err
	}
	telemetry, err := metadata.NewTelemetryBuilder(settings.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	return &reporter{
		instance: instance, identifier: identifier, meter: report.NewMeter(instance),
		logger: settings.Logger, obs: obs, telemetry: telemetry,
		calls: make(chan *proxy.Call, queueSize), sampled: make(chan *report.Record, queueSize),
		stopping: make(chan struct{}), placed: make(chan struct{}),
	}, nil
}

func (r *reporter) start(interval time.Duration) {
	ctx, cancel := context.WithCancel(context.Background())
	r.cancel = cancel
	r.workers.Go(func() { r.placeCalls(ctx) })
	r.workers.Go(func() { r.sendSpans(ctx) })
	if r.metrics != nil {
		r.workers.Go(func() { r.sendMetrics(ctx, interval) })
	}
}

// stop sends what is queued, and gives up when ctx ends.
func (r *reporter) stop(ctx context.Context) {
	defer r.cancel()
	close(r.stopping)
	flushed := make(chan struct{})
	go func() {
		r.workers.Wait()
		close(flushed)
	}()
	select {
	case <-flushed:
	case <-ctx.Done():
		r.logger.Warn("The pipeline did not take the last spans and metrics in time")
	}
}

// take never blocks.
func (r *reporter) take(call *proxy.Call) {
	select {
	case r.calls <- call:
	default:
		r.drop("all")
	}
}

func (r *reporter) drop(lost string) {
	r.telemetry.InferenceProxyRequestsDropped.Add(context.Background(), 1, metric.WithAttributes(attribute.String("lost", lost)))
	if !r.dropping.Swap(true) {
		r.logger.Warn("The pipeline is too slow, so some requests go unreported; they are still served")
	}
}

func (r *reporter) placeCalls(ctx context.Context) {
	defer close(r.placed)
	defer close(r.sampled)
	for {
		select {
		case call := <-r.calls:
			r.place(ctx, call)
		case <-r.stopping:
			for len(r.calls) > 0 {
				r.place(ctx, <-r.calls)
			}
			return
		}
	}
}

func (r *reporter) place(ctx context.Context, call *proxy.Call) {
	record := report.NewRecord(call, r.identifier.Engine(ctx, call), r.traces != nil)
	for reason, n := range record.Skips {
		if n > 0 {
			r.telemetry.InferenceProxyTimingsSkipped.Add(ctx, int64(n),
				metric.WithAttributes(attribute.String("engine", record.Engine), attribute.String("reason", phase.Reason(reason).String())))
		}
	}
	if r.metrics != nil {
		r.meter.Observe(record)
	}
	if record.Sampled() {
		select {
		case r.sampled <- record:
		default:
			r.drop("spans")
		}
	}
}

// sendSpans waits for no batch to fill: it takes what has queued up meanwhile.
func (r *reporter) sendSpans(ctx context.Context) {
	refusals := refusals{logger: r.logger, signal: "spans"}
	for record := range r.sampled {
		if ctx.Err() != nil {
			r.drop("spans")
			continue
		}
		batch := []*report.Record{record}
		for len(batch) < maxBatch && len(r.sampled) > 0 {
			batch = append(batch, <-r.sampled)
		}
		traces := report.Traces(r.instance, batch)
		op, count := r.obs.StartTracesOp(ctx), traces.SpanCount()
		err := r.traces.ConsumeTraces(op, traces)
		r.obs.EndTracesOp(op, metadata.Type.String(), count, err)
		refusals.note(err)
		if len(r.sampled) == 0 {
			r.dropping.Store(false)
		}
	}
}

func (r *reporter) sendMetrics(ctx context.Context, interval time.Duration) {
	refusals := refusals{logger: r.logger, signal: "metrics"}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for last := false; !last; {
		select {
		case <-ticker.C:
		case <-r.placed:
			last = true
		}
		metrics := r.meter.Collect(time.Now())
		if count := metrics.DataPointCount(); count > 0 && ctx.Err() == nil {
			op := r.obs.StartMetricsOp(ctx)
			err := r.metrics.ConsumeMetrics(op, metrics)
			r.obs.EndMetricsOp(op, metadata.Type.String(), count, err)
			refusals.note(err)
		}
	}
}

// refusals logs when a pipeline starts and stops refusing.
type refusals struct {
	logger   *zap.Logger
	signal   string
	refusing bool
}

func (r *refusals) note(err error) {
	switch {
	case err != nil && !r.refusing:
		r.logger.Warn("The pipeline refuses data; requests are still served", zap.String("data", r.signal), zap.Error(err))
	case err == nil && r.refusing:
		r.logger.Info("The pipeline takes data again", zap.String("data", r.signal))
	}
	r.refusing = err != nil
}
