package kafkareceiver

import (
	"context"

	stockreceiver "github.com/open-telemetry/opentelemetry-collector-contrib/receiver/kafkareceiver"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/xreceiver"

	"github.com/phasetree/phasetree/internal/delivery/topic"
	"github.com/phasetree/phasetree/receiver/kafkareceiver/internal/metadata"
)

// NewFactory returns a factory that takes the place of contrib's kafka receiver's, and has its settings.
func NewFactory() receiver.Factory {
	stock := stockreceiver.NewFactory().(xreceiver.Factory)
	return xreceiver.NewFactory(metadata.Type, stock.CreateDefaultConfig,
		xreceiver.WithTraces(createTraces, metadata.TracesStability),
		xreceiver.WithMetrics(stock.CreateMetrics, metadata.MetricsStability),
		xreceiver.WithLogs(stock.CreateLogs, metadata.LogsStability),
		xreceiver.WithProfiles(stock.CreateProfiles, metadata.ProfilesStability),
	)
}

func createTraces(_ context.Context, set receiver.Settings, config component.Config, next consumer.Traces) (receiver.Traces, error) {
	return topic.NewReader(set, config.(*stockreceiver.Config), next), nil
}
