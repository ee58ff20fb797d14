package phasetreeprocessor

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/processor"

	"github.com/phasetree/phasetree/internal/trace/assemble"
	"github.com/phasetree/phasetree/processor/phasetreeprocessor/internal/metadata"
)

// phaseProcessor does without processorhelper because it must hear the next
// consumer's answer, which the helper's callback does not.
type phaseProcessor struct {
	*assemble.Runner
	telemetry *metadata.TelemetryBuilder
}

func newProcessor(set processor.Settings, cfg *Config, next consumer.Traces) (*phaseProcessor, error) {
	runner := assemble.NewRunner(assemble.Settings{
		Wait:           cfg.Wait,
		DropDetail:     cfg.EngineDetail == EngineDetailDrop,
		KeepContent:    cfg.KeepContent,
		CopyAttributes: cfg.CopyAttributes,
		SkipEngines:    cfg.SkipEngines,
		Engines:        cfg.Engines,
	}, next, set.Logger)
	telemetry, err := newTelemetry(set, runner.Assembler)
	if err != nil {
		return nil, err
	}
	return &phaseProcessor{Runner: runner, telemetry: telemetry}, nil
}

func (*phaseProcessor) Capabilities() consumer.Capabilities {
	return consumer.Capabilities{MutatesData: true}
}

func (p *phaseProcessor) Start(context.Context, component.Host) error {
	p.Runner.Start()
	return nil
}

func (p *phaseProcessor) Shutdown(ctx context.Context) error {
	p.Stop(ctx)
	p.telemetry.Shutdown()
	return nil
}
