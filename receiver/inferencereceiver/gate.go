package inferencereceiver

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/config/configmiddleware"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/extension/extensionmiddleware"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/phasetree/phasetree/internal/delivery/admit"
)

// gated returns a copy of the OTLP settings whose servers weigh each request
// first, and a host that holds the middleware for it. Users need configure nothing.
func (r *inferenceReceiver) gated(cfg otlpreceiver.Config, host component.Host) (*otlpreceiver.Config, component.Host) {
	id := component.MustNewID("inference_gate")
	middleware := struct {
		*admit.Gate
		extensionmiddleware.GetHTTPHandlerFunc
	}{Gate: admit.NewGate(func(ctx context.Context, reason string) {
		r.telemetry.InferenceOtlpRefusals.Add(ctx, 1, metric.WithAttributes(attribute.String("reason", reason)))
	})}

	if cfg.Protocols.GRPC.HasValue() {
		server := *cfg.Protocols.GRPC.Get()
		server.Middlewares = append(slices.Clip(server.Middlewares), configmiddleware.Config{ID: id})
		cfg.Protocols.GRPC = configoptional.Some(server)
	}
	if cfg.Protocols.HTTP.HasValue() {
		server := *cfg.Protocols.HTTP.Get()
		server.ServerConfig.Middlewares = append(slices.Clip(server.ServerConfig.Middlewares), configmiddleware.Config{ID: id})
		server.ServerConfig.MaxRequestBodySize = cmp.Or(server.ServerConfig.MaxRequestBodySize, admit.MaxBody)
		cfg.Protocols.HTTP = configoptional.Some(server)
		middleware.GetHTTPHandlerFunc = middleware.HTTP(admit.Paths{
			Traces: string(server.TracesURLPath), Metrics: string(server.MetricsURLPath), Logs: string(server.LogsURLPath),
		})
	}

	extensions := map[component.ID]component.Component{id: middleware}
	maps.Copy(extensions, host.GetExtensions())
	return &cfg, gatedHost{host, extensions}
}

type gatedHost struct {
	component.Host
	extensions map[component.ID]component.Component
}

func (h gatedHost) GetExtensions() map[component.ID]component.Component { return h.extensions }

// Report lets a server that fails later still end the collector.
func (h gatedHost) Report(event *componentstatus.Event) { componentstatus.ReportStatus(h.Host, event) }
