// Package replay sends recorded spans to a collector.
package replay

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/otlpexporter"
	"go.opentelemetry.io/collector/exporter/otlphttpexporter"
	"go.opentelemetry.io/collector/pdata/pcommon"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"

	"github.com/phasetree/phasetree/internal/base/endpoint"
	"github.com/phasetree/phasetree/internal/base/version"
)

// Destination says where to send.
type Destination struct {
	// Endpoint is host:port or a URL.
	Endpoint string
	// Protocol is grpc or http; empty to go by the endpoint.
	Protocol string
	Headers  map[string]string
}

// resolve goes by the standard ports, and else takes a URL for HTTP.
func (d Destination) resolve() (to *url.URL, grpc bool, err error) {
	bare := !strings.Contains(d.Endpoint, "://")
	to, err = endpoint.Parse(d.Endpoint)
	if err != nil {
		return nil, false, errors.New("--to must be like localhost:4317 for gRPC, or http://localhost:4318 for HTTP")
	}
	switch d.Protocol {
	case "":
		return to, to.Path == "" && bare && to.Port() != "4318" || to.Port() == "4317", nil
	case "grpc", "http":
		return to, d.Protocol == "grpc", nil
	default:
		return nil, false, fmt.Errorf("--protocol is %q; it must be grpc or http", d.Protocol)
	}
}

// Open starts one of the Collector's own OTLP exporters. Each send returns
// the collector's answer.
func Open(ctx context.Context, d Destination) (exporter.Traces, error) {
	to, grpc, err := d.resolve()
	if err != nil {
		return nil, err
	}
	headers := map[string]any{}
	for name, value := range d.Headers {
		headers[name] = value
	}
	settings := map[string]any{
		"headers": headers,
		"timeout": "30s",
		// The queue only cuts a large document to fit a server's usual limit.
		"sending_queue": map[string]any{
			"wait_for_result": true, "num_consumers": 1,
			"batch": map[string]any{"sizer": "bytes", "min_size": 0, "max_size": 4_000_000, "flush_timeout": "1ms"},
		},
		"retry_on_failure": map[string]any{"initial_interval": "100ms", "max_interval": "1s", "max_elapsed_time": "5s"},
	}
	factory := otlphttpexporter.NewFactory()
	if grpc {
		factory = otlpexporter.NewFactory()
		settings["endpoint"], settings["tls"] = to.Host, map[string]any{"insecure": to.Scheme == "http"}
	} else {
		if !strings.HasSuffix(to.Path, "/v1/traces") {
			to = to.JoinPath("v1/traces")
		}
		settings["traces_endpoint"] = to.String()
	}
	cfg := factory.CreateDefaultConfig()
	if err = confmap.NewFromStringMap(settings).Unmarshal(cfg); err != nil {
		return nil, err
	}

	sender, err := factory.CreateTraces(ctx, exporter.Settings{
		ID:        component.NewID(factory.Type()),
		BuildInfo: component.BuildInfo{Command: "phasetree", Description: "phasetree", Version: version.Version},
		TelemetrySettings: component.TelemetrySettings{
			Logger: zap.NewNop(), TracerProvider: tracenoop.NewTracerProvider(), MeterProvider: metricnoop.NewMeterProvider(), Resource: pcommon.NewResource(),
		},
	}, cfg)
	if err != nil {
		return nil, err
	}
	return sender, sender.Start(ctx, noExtensions{})
}

type noExtensions struct{}

func (noExtensions) GetExtensions() map[component.ID]component.Component { return nil }
