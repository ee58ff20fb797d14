package kafkaexporter

import (
	"context"

	stockexporter "github.com/open-telemetry/opentelemetry-collector-contrib/exporter/kafkaexporter"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/xexporter"

	"github.com/phasetree/phasetree/exporter/kafkaexporter/internal/metadata"
	"github.com/phasetree/phasetree/internal/delivery/backend/kafka"
	"github.com/phasetree/phasetree/internal/delivery/export"
)

var stock = stockexporter.NewFactory().(xexporter.Factory)

// NewFactory returns a factory that takes the place of contrib's kafka exporter's, and has its settings.
func NewFactory() exporter.Factory {
	return xexporter.NewFactory(metadata.Type, createDefaultConfig,
		xexporter.WithTraces(createTraces, metadata.TracesStability),
		xexporter.WithMetrics(stock.CreateMetrics, metadata.MetricsStability),
		xexporter.WithLogs(stock.CreateLogs, metadata.LogsStability),
		xexporter.WithProfiles(stock.CreateProfiles, metadata.ProfilesStability),
	)
}

func createDefaultConfig() component.Config {
	cfg := stock.CreateDefaultConfig().(*stockexporter.Config)
	cfg.BackOffConfig = export.DefaultRetry()
	return cfg
}

func createTraces(ctx context.Context, set exporter.Settings, config component.Config) (exporter.Traces, error) {
	cfg := config.(*stockexporter.Config)
	if !export.Lossless(cfg.QueueBatchConfig, cfg.BackOffConfig) {
		return stock.CreateTraces(ctx, set, cfg)
	}
	var e *export.Exporter
	e = export.New(set, *cfg.QueueBatchConfig.Get(), cfg.BackOffConfig, kafka.New(set, *cfg, func() bool { return e.Behind() }))
	return e, nil
}
