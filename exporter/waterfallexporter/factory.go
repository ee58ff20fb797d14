package waterfallexporter

import (
	"context"
	"os"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/exporter/waterfallexporter/internal/metadata"
	"github.com/phasetree/phasetree/internal/view/waterfall"
)

// NewFactory returns the factory of the waterfall exporter.
func NewFactory() exporter.Factory {
	return exporter.NewFactory(metadata.Type, createDefaultConfig, exporter.WithTraces(createTraces, metadata.TracesStability))
}

func createDefaultConfig() component.Config {
	return &Config{Wait: 12 * time.Second, MaxPerSecond: 20}
}

func createTraces(ctx context.Context, set exporter.Settings, cfg component.Config) (exporter.Traces, error) {
	settings := cfg.(*Config)
	printer := waterfall.NewPrinter(os.Stdout, settings.Wait, settings.MaxPerSecond)
	return exporterhelper.NewTraces(ctx, set, cfg, func(_ context.Context, td ptrace.Traces) error { printer.Add(td); return nil },
		exporterhelper.WithCapabilities(consumer.Capabilities{MutatesData: false}),
		exporterhelper.WithTimeout(exporterhelper.TimeoutConfig{}),
		exporterhelper.WithStart(func(context.Context, component.Host) error { printer.Start(); return nil }),
		exporterhelper.WithShutdown(func(ctx context.Context) error { printer.Stop(ctx); return nil }),
	)
}
