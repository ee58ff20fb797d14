package meter

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/series"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// observations are what a batch says, read before the meter is locked.
type observations struct {
	// sources has an entry for each run of spans that share one.
	sources []series.Source
	items   []item
	phases  []phase.Phase
	causes  []phase.Cause
}

type itemKind uint8

const (
	requestSpan itemKind = iota
	phaseSpans           // those of one request, which lie side by side in a batch
	causeSpan
)

type item struct {
	kind      itemKind
	request   spanio.Key
	start     pcommon.Timestamp
	source    int
	from, to  int // in phases or causes
	print     fingerprint
	latencies latencies
}

func (d *observations) read(td ptrace.Traces, settings *Settings) {
	clear(d.sources)
	d.sources, d.items, d.phases, d.causes = d.sources[:0], d.items[:0], d.phases[:0], d.causes[:0]
	for _, spans := range td.ResourceSpans().All() {
		resource := spans.Resource().Attributes()
		_, proxied := resource.Get(attr.Proxied)
		source := series.Source{Server: instance.Of(resource), Proxied: proxied}
		for _, scope := range spans.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				marks, ok := spanio.MarksOf(span)
				if !ok || marks.Probe {
					continue
				}
				it, isNew := d.add(span, &marks)
				if isNew {
					source.Engine, source.Model, source.Role = marks.Engine, marks.Model, string(marks.Role)
					source.Dimensions = series.DimensionsOf(settings.Dimensions, span.Attributes(), resource)
					it.source = d.indexOf(&source)
				}
				if it != nil && !marks.IsCause && settings.Objectives != (Objectives{}) {
					it.latencies.read(span, &marks)
				}
			}
		}
	}
}

// add returns the item that a span is part of; nil for a cause of an unknown kind.
func (d *observations) add(span ptrace.Span, marks *spanio.Marks) (it *item, isNew bool) {
	next := item{request: spanio.KeyOf(span), start: span.StartTimestamp()}
	switch {
	case marks.IsCause:
		cause, request, known := spanio.CauseOf(span)
		if !known {
			return nil, false
		}
		d.causes = append(d.causes, cause)
		// A cause has an id of its own, and may come alone.
		next.print = fingerprintOf(next.request, next.start, false)
		next.kind, next.request, next.from = causeSpan, request, len(d.causes)-1
	case marks.IsPhase:
		d.phases = append(d.phases, marks.Phase)
		next.kind, next.request.Span, next.from, next.to = phaseSpans, span.ParentSpanID(), len(d.phases)-1, len(d.phases)
		if n := len(d.items) - 1; n >= 0 && d.items[n].request == next.request && d.items[n].kind == phaseSpans {
			d.items[n].to = next.to
			return &d.items[n], false
		}
		next.print = fingerprintOf(next.request, next.start, true)
	default:
		next.print = fingerprintOf(next.request, next.start, false)
	}
	d.items = append(d.items, next)
	return &d.items[len(d.items)-1], true
}

func (d *observations) indexOf(source *series.Source) int {
	if n := len(d.sources); n == 0 || d.sources[n-1] != *source {
		d.sources = append(d.sources, *source)
	}
	return len(d.sources) - 1
}
