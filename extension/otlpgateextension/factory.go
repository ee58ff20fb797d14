package otlpgateextension

import (
	"context"
	"net/http"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension"
	"go.opentelemetry.io/collector/extension/extensioncapabilities"
	"go.opentelemetry.io/collector/extension/extensionmiddleware"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"google.golang.org/grpc"

	"github.com/phasetree/phasetree/extension/otlpgateextension/internal/metadata"
	"github.com/phasetree/phasetree/internal/delivery/intake"
)

// NewFactory makes the factory of the otlp_gate extension.
func NewFactory() extension.Factory {
	return extension.NewFactory(metadata.Type, createDefaultConfig, create, metadata.ExtensionStability)
}

func createDefaultConfig() component.Config {
	return &Config{
		MemoryLimitMiB: intake.DefaultMemoryLimitMiB, UploadTimeout: intake.DefaultUploadTimeout,
		TracesURLPath: "/v1/traces", MetricsURLPath: "/v1/metrics", LogsURLPath: "/v1/logs",
	}
}

func create(_ context.Context, settings extension.Settings, config component.Config) (extension.Extension, error) {
	cfg := config.(*Config)
	telemetry, err := metadata.NewTelemetryBuilder(settings.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	budget := intake.NewBudget(cfg.MemoryLimitMiB, cfg.UploadTimeout)
	gate := intake.NewGate(budget, func(ctx context.Context, reason intake.Reason) {
		telemetry.OtlpGateRefusals.Add(ctx, 1, metric.WithAttributes(attribute.String("reason", string(reason))))
	})
	paths := intake.Paths{Traces: cfg.TracesURLPath, Metrics: cfg.MetricsURLPath, Logs: cfg.LogsURLPath}
	return &gateExtension{budget: budget, middleware: intake.NewMiddleware(gate, paths)}, nil
}

type gateExtension struct {
	component.StartFunc
	component.ShutdownFunc
	budget     *intake.Budget
	middleware *intake.Middleware
}

var _ interface {
	extensionmiddleware.HTTPServer
	extensionmiddleware.GRPCServer
	extensioncapabilities.PipelineWatcher
	intake.Extension
} = (*gateExtension)(nil)

func (e *gateExtension) Budget() *intake.Budget { return e.budget }

func (e *gateExtension) GetHTTPHandler(context.Context) (extensionmiddleware.WrapHTTPHandlerFunc, error) {
	return func(_ context.Context, next http.Handler) (http.Handler, error) {
		return e.middleware.Handler(next), nil
	}, nil
}

func (e *gateExtension) GetGRPCServerOptions(context.Context) ([]grpc.ServerOption, error) {
	return e.middleware.ServerOptions(), nil
}

func (*gateExtension) Ready() error { return nil }

// NotReady comes before the servers are shut down, and Shutdown only after they have ended.
func (e *gateExtension) NotReady() error {
	e.middleware.Stop()
	return nil
}
