package assemble

import (
	"math"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// AddFresh takes in the requests of an export that have their phases already, such
// as the proxy's, so that they too pass observe and get their causes.
func (b *Batch) AddFresh(td ptrace.Traces) {
	a := b.assembler
	for _, spans := range td.ResourceSpans().All() {
		res, parents := resource{spans: spans}, map[spanio.Key]spanio.Parent{}
		for _, scope := range spans.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				if _, isPhase := span.Attributes().Get(attr.Phase); !isPhase {
					parents[spanio.KeyOf(span)] = b.parentOf(span)
				}
			}
		}
		gatherer := spanio.NewGatherer(math.MaxInt, func(r *spanio.Request) {
			if e := all.ByName(r.Engine); e != nil {
				s := a.serverOf(&r.Request, e)
				a.observe(s, r.Key, &r.Request)
				b.noteSlow(&res, s, -1, e, parents[r.Key], &r.Request)
			}
		})
		gatherer.AddResource(spans, time.Time{})
		gatherer.ReleaseUntil(time.Time{})
	}
}
