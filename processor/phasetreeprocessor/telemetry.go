package phasetreeprocessor

import (
	"context"
	"errors"
	"sync/atomic"

	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/trace/assemble"
	"github.com/phasetree/phasetree/processor/phasetreeprocessor/internal/metadata"
)

// report gives one value of an engine's.
type report func(value int64, attrs ...attribute.KeyValue)

// newTelemetry reads the assembler's counts when they are asked for, so that a
// batch pays nothing for the metrics SDK.
func newTelemetry(set processor.Settings, assembler *assemble.Assembler) (*metadata.TelemetryBuilder, error) {
	builder, err := metadata.NewTelemetryBuilder(set.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	// Zeros are reported too, so that a rate sees the first count, but only for engines in use.
	perEngine := func(read func(*assemble.Stats, report)) metric.Int64Callback {
		return func(_ context.Context, o metric.Int64Observer) error {
			for _, s := range assembler.Stats() {
				if inUse(s) {
					read(s, func(value int64, attrs ...attribute.KeyValue) {
						o.Observe(value, metric.WithAttributes(append(attrs, attribute.String("engine", s.Engine))...))
					})
				}
			}
			return nil
		}
	}
	return builder, errors.Join(
		builder.RegisterProcessorPhasetreeRequestsCallback(perEngine(func(s *assemble.Stats, report report) { report(s.Requests.Load()) })),
		builder.RegisterProcessorPhasetreePhasesCallback(perEngine(reportPhases)),
		builder.RegisterProcessorPhasetreeSkipsCallback(perEngine(func(s *assemble.Stats, report report) {
			for reason := range phase.NumReasons {
				report(s.Skips[reason].Load(), attribute.Stringer("reason", reason))
			}
		})),
		builder.RegisterProcessorPhasetreeEvictionsCallback(perEngine(func(s *assemble.Stats, report report) {
			report(s.Evicted.Load(), attribute.String("reason", "capacity"))
			report(s.Expired.Load(), attribute.String("reason", "expired"))
			report(s.WaitsCutShort.Load(), attribute.String("reason", "wait_cut_short"))
			report(s.CausesSkipped.Load(), attribute.String("reason", "causes_not_sought"))
		})),
		builder.RegisterProcessorPhasetreeLateDroppedCallback(perEngine(func(s *assemble.Stats, report report) { report(s.LateDropped.Load()) })),
		builder.RegisterProcessorPhasetreeDetailDroppedCallback(perEngine(func(s *assemble.Stats, report report) { report(s.DroppedBytes.Load()) })),
		builder.RegisterProcessorPhasetreeStateEntriesCallback(func(_ context.Context, o metric.Int64Observer) error {
			o.Observe(int64(assembler.StateSize()))
			return nil
		}),
	)
}

func inUse(s *assemble.Stats) bool {
	for _, count := range []*atomic.Int64{&s.Requests, &s.Skips[phase.Malformed], &s.Evicted, &s.Expired, &s.DroppedBytes} {
		if count.Load() > 0 {
			return true
		}
	}
	return false
}

func reportPhases(s *assemble.Stats, report report) {
	byLabel := map[string]int64{} // Two kinds are called queue.
	for kind := range phase.NumKinds {
		if n := s.Phases[kind].Load(); n > 0 {
			byLabel[kind.String()] += n
		}
	}
	for label, n := range byLabel {
		report(n, attribute.String("phase", label))
	}
}
