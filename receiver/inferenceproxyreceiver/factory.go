package inferenceproxyreceiver

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/receiver"

	"github.com/phasetree/phasetree/receiver/inferenceproxyreceiver/internal/metadata"
)

// NewFactory makes the factory of the inference_proxy receiver.
func NewFactory() receiver.Factory {
	f := &factory{receivers: map[*Config]*proxyReceiver{}}
	return receiver.NewFactory(metadata.Type, createDefaultConfig,
		receiver.WithTraces(f.createTraces, metadata.TracesStability),
		receiver.WithMetrics(f.createMetrics, metadata.MetricsStability))
}

func createDefaultConfig() component.Config {
	return &Config{
		Endpoint:           "localhost:11435",
		Upstream:           "http://localhost:11434",
		CollectionInterval: 15 * time.Second,
		// With the flush that follows, this leaves the exporters half of the 15 s in which the collector stops.
		DrainTimeout: 4 * time.Second,
	}
}

// factory gives the traces and metrics pipelines of one config the same listener.
type factory struct {
	mu        sync.Mutex
	receivers map[*Config]*proxyReceiver
}

func (f *factory) createTraces(_ context.Context, settings receiver.Settings, cfg component.Config, next consumer.Traces) (receiver.Traces, error) {
	r, err := f.shared(settings, cfg.(*Config))
	if err != nil {
		return nil, err
	}
	r.reporter.Traces = next
	return r, nil
}

func (f *factory) createMetrics(_ context.Context, settings receiver.Settings, cfg component.Config, next consumer.Metrics) (receiver.Metrics, error) {
	r, err := f.shared(settings, cfg.(*Config))
	if err != nil {
		return nil, err
	}
	r.reporter.Metrics = next
	return r, nil
}

func (f *factory) shared(settings receiver.Settings, cfg *Config) (*proxyReceiver, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r := f.receivers[cfg]; r != nil {
		return r, nil
	}
	r, err := newReceiver(settings, cfg, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.receivers, cfg)
	})
	if err == nil {
		f.receivers[cfg] = r
	}
	return r, err
}
