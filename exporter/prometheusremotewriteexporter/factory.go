package prometheusremotewriteexporter

import (
	"context"

	stockexporter "github.com/open-telemetry/opentelemetry-collector-contrib/exporter/prometheusremotewriteexporter"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/xexporter"

	"github.com/phasetree/phasetree/exporter/prometheusremotewriteexporter/internal/metadata"
	"github.com/phasetree/phasetree/internal/base/endpoint"
)

var stock = stockexporter.NewFactory()

// NewFactory returns a factory that takes the place of the stock exporter's, and has its settings.
func NewFactory() exporter.Factory {
	return xexporter.NewFactory(metadata.Type, stock.CreateDefaultConfig,
		xexporter.WithDeprecatedTypeAlias(metadata.DeprecatedType),
		xexporter.WithMetrics(createMetrics, metadata.MetricsStability),
	)
}

func createMetrics(ctx context.Context, set exporter.Settings, cfg component.Config) (exporter.Metrics, error) {
	client := cfg.(*stockexporter.Config).HTTP
	set.Logger = endpoint.NewSecrets(client.Headers.Iter, client.Endpoint).Logger(set.Logger)
	return stock.CreateMetrics(ctx, set, cfg)
}
