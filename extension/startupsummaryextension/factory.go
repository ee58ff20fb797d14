package startupsummaryextension

import (
	"context"
	"fmt"
	"os"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension"
	"go.opentelemetry.io/collector/extension/extensioncapabilities"

	"github.com/phasetree/phasetree/extension/startupsummaryextension/internal/metadata"
)

// Config has no settings.
type Config struct{}

// NewFactory returns the factory of the startup_summary extension.
func NewFactory() extension.Factory {
	return extension.NewFactory(metadata.Type, func() component.Config { return new(Config) }, create, metadata.ExtensionStability)
}

type announcer struct {
	component.StartFunc
	component.ShutdownFunc
	summary string
}

var (
	_ extensioncapabilities.ConfigSnapshotWatcher = (*announcer)(nil)
	_ extensioncapabilities.PipelineWatcher       = (*announcer)(nil)
)

func create(context.Context, extension.Settings, component.Config) (extension.Extension, error) {
	return new(announcer), nil
}

func (a *announcer) NotifyConfigSnapshot(_ context.Context, config extensioncapabilities.ConfigSnapshot) error {
	a.summary = summarize(config.Effective())
	return nil
}

func (a *announcer) Ready() error {
	fmt.Fprint(os.Stderr, a.summary)
	return nil
}

func (*announcer) NotReady() error { return nil }
