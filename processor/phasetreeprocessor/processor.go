package phasetreeprocessor

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor"

	"github.com/phasetree/phasetree/internal/trace/assemble"
	"github.com/phasetree/phasetree/processor/phasetreeprocessor/internal/metadata"
)

// phaseProcessor does without processorhelper because it must hear the next
// consumer's answer, which the helper's callback does not.
type phaseProcessor struct {
	assembler *assemble.Assembler
	next      consumer.Traces
	courier   *courier
	telemetry *metadata.TelemetryBuilder
}

func newProcessor(set processor.Settings, cfg *Config, next consumer.Traces) (*phaseProcessor, error) {
	tick := min(cfg.Wait/10, time.Second)
	assembler := assemble.New(assemble.Settings{
		// A request is looked at once a tick, and must still leave within the wait.
		Wait:           cfg.Wait - tick,
		DropDetail:     cfg.EngineDetail == EngineDetailDrop,
		KeepContent:    cfg.KeepContent,
		CopyAttributes: cfg.CopyAttributes,
		SkipEngines:    cfg.SkipEngines,
		Engines:        cfg.Engines,
	}, assemble.DefaultLimits, time.Now())
	telemetry, err := newTelemetry(set, assembler)
	if err != nil {
		return nil, err
	}
	return &phaseProcessor{
		assembler: assembler,
		next:      next,
		courier:   &courier{assembler: assembler, next: next, logger: set.Logger, tick: tick},
		telemetry: telemetry,
	}, nil
}

func (*phaseProcessor) Capabilities() consumer.Capabilities {
	return consumer.Capabilities{MutatesData: true}
}

func (p *phaseProcessor) Start(context.Context, component.Host) error {
	p.courier.start()
	return nil
}

func (p *phaseProcessor) Shutdown(ctx context.Context) error {
	p.courier.shutdown(ctx)
	p.telemetry.Shutdown()
	return nil
}

func (p *phaseProcessor) ConsumeTraces(ctx context.Context, td ptrace.Traces) (err error) {
	batch := p.assembler.NewBatch()
	if nothingLeft := batch.Add(td); !nothingLeft {
		err = p.next.ConsumeTraces(ctx, td)
	}
	batch.Done(err == nil)
	return err
}
