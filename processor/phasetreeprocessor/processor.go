package phasetreeprocessor

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/processorhelper"

	"github.com/phasetree/phasetree/internal/assemble"
)

// phaseProcessor wraps the helper's processor because it must hear the next
// consumer's answer, which the helper's callback does not.
type phaseProcessor struct {
	processor.Traces
	assembler *assemble.Assembler
}

type batchKey struct{}

func newProcessor(ctx context.Context, set processor.Settings, cfg *Config, next consumer.Traces) (processor.Traces, error) {
	tick := min(cfg.Wait/10, time.Second)
	assembler := assemble.New(assemble.Settings{
		// The assembler's clock lags by up to a tick, so phases leave within the wait.
		Wait:           cfg.Wait - tick,
		DropDetail:     cfg.EngineDetail == EngineDetailDrop,
		KeepContent:    cfg.KeepContent,
		CopyAttributes: cfg.CopyAttributes,
		SkipEngines:    cfg.SkipEngines,
		TritonModels:   cfg.Triton.LLMModels,
	}, assemble.DefaultLimits, time.Now())

	telemetry, err := newTelemetry(set, assembler)
	if err != nil {
		return nil, err
	}
	courier := &courier{assembler: assembler, next: next, logger: set.Logger, tick: tick}
	helper, err := processorhelper.NewTraces(ctx, set, cfg, next, addPhases,
		processorhelper.WithCapabilities(consumer.Capabilities{MutatesData: true}),
		processorhelper.WithStart(func(context.Context, component.Host) error {
			courier.start()
			return nil
		}),
		processorhelper.WithShutdown(func(ctx context.Context) error {
			courier.shutdown(ctx)
			telemetry.Shutdown()
			return nil
		}),
	)
	if err != nil {
		telemetry.Shutdown()
		return nil, err
	}
	return &phaseProcessor{Traces: helper, assembler: assembler}, nil
}

func (p *phaseProcessor) ConsumeTraces(ctx context.Context, td ptrace.Traces) error {
	batch := p.assembler.NewBatch()
	err := p.Traces.ConsumeTraces(context.WithValue(ctx, batchKey{}, batch), td)
	batch.Done(err == nil)
	return err
}

func addPhases(ctx context.Context, td ptrace.Traces) (ptrace.Traces, error) {
	had := td.ResourceSpans().Len()
	ctx.Value(batchKey{}).(*assemble.Batch).Add(td)
	if had > 0 && td.ResourceSpans().Len() == 0 {
		return td, processorhelper.ErrSkipProcessingData
	}
	return td, nil
}
