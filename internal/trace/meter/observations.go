package meter

import (
	"go.opentelemetry.io/collector/pdata/ptrace"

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
}

// item is a request span, or the phases of one, which lie side by side in a batch.
type item struct {
	request  spanio.Key
	source   int
	from, to int // in phases; equal for a request span
	print    fingerprint
}

func (d *observations) read(td ptrace.Traces) {
	clear(d.sources)
	d.sources, d.items, d.phases = d.sources[:0], d.items[:0], d.phases[:0]
	for _, resource := range td.ResourceSpans().All() {
		server := instance.Of(resource.Resource().Attributes())
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				if marks, ok := spanio.MarksOf(span); ok && !marks.Probe && !marks.IsCause {
					d.add(span, &marks, server)
				}
			}
		}
	}
}

func (d *observations) add(span ptrace.Span, marks *spanio.Marks, server instance.ID) {
	next := item{request: spanio.KeyOf(span), from: len(d.phases), to: len(d.phases)}
	if marks.IsPhase {
		d.phases = append(d.phases, marks.Phase)
		next.request.Span, next.to = span.ParentSpanID(), len(d.phases)
		if n := len(d.items) - 1; n >= 0 && d.items[n].request == next.request && d.items[n].from < d.items[n].to {
			d.items[n].to = next.to
			return
		}
	}
	source := series.Source{Engine: marks.Engine, Server: server, Model: marks.Model, Role: string(marks.Role)}
	if n := len(d.sources); n == 0 || d.sources[n-1] != source {
		d.sources = append(d.sources, source)
	}
	next.source = len(d.sources) - 1
	next.print = fingerprintOf(next.request, span.StartTimestamp(), marks.IsPhase)
	d.items = append(d.items, next)
}
