package topic

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// recovery is how long after trouble spans may still be late: each writer comes
// back from a pause of its own.
const recovery = 10 * time.Second

// flow follows whether the topic is being read. It is a feed.Feed.
type flow struct {
	// quiet is the longest that a broker is silent, or the pipeline busy, when all is well.
	quiet time.Duration

	mu              sync.Mutex
	heard, troubled time.Time
	// delivering counts the batches in the pipeline, and moved is when the first entered or any left.
	delivering int
	moved      time.Time
}

func (f *flow) FlowingSince() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	if now := time.Now(); now.Sub(f.heard) > f.quiet || f.delivering > 0 && now.Sub(f.moved) > f.quiet {
		f.troubled = now
	}
	return f.troubled.Add(recovery)
}

func (f *flow) trouble() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.troubled = time.Now()
}

func (f *flow) hear() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.heard = time.Now()
}

// deliver notes that a batch enters the pipeline.
func (f *flow) deliver() (done func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.delivering++; f.delivering == 1 {
		f.moved = time.Now()
	}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.delivering, f.moved = f.delivering-1, time.Now()
	}
}

// watchedProvider listens to the stock receiver's metrics, which are all that
// it shows of its connections: its client retries a dead broker in silence.
type watchedProvider struct {
	metric.MeterProvider
	flow *flow
}

func (p watchedProvider) Meter(name string, options ...metric.MeterOption) metric.Meter {
	return watchedMeter{p.MeterProvider.Meter(name, options...), p.flow}
}

type watchedMeter struct {
	metric.Meter
	flow *flow
}

func (m watchedMeter) Float64Histogram(name string, options ...metric.Float64HistogramOption) (metric.Float64Histogram, error) {
	histogram, err := m.Meter.Float64Histogram(name, options...)
	if name == "otelcol_kafka_receiver_read_latency" {
		histogram = reads{histogram, m.flow}
	}
	return histogram, err
}

func (m watchedMeter) Int64Counter(name string, options ...metric.Int64CounterOption) (metric.Int64Counter, error) {
	counter, err := m.Meter.Int64Counter(name, options...)
	if name == "otelcol_kafka_broker_connects" {
		counter = connects{counter, m.flow}
	}
	return counter, err
}

type reads struct {
	metric.Float64Histogram
	flow *flow
}

// A read also fails when the client cancels it, so only silence tells against a broker.
func (r reads) Record(ctx context.Context, seconds float64, options ...metric.RecordOption) {
	if !failed(metric.NewRecordConfig(options).Attributes()) {
		r.flow.hear()
	}
	r.Float64Histogram.Record(ctx, seconds, options...)
}

type connects struct {
	metric.Int64Counter
	flow *flow
}

// One broker may be down while the others answer.
func (c connects) Add(ctx context.Context, n int64, options ...metric.AddOption) {
	if failed(metric.NewAddConfig(options).Attributes()) {
		c.flow.trouble()
	}
	c.Int64Counter.Add(ctx, n, options...)
}

func failed(attributes attribute.Set) bool {
	outcome, _ := attributes.Value("outcome")
	return outcome.AsString() == "failure"
}
