package mapping

import (
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/scrape/page"
	"github.com/phasetree/phasetree/internal/server/history"
)

// Reading takes from a page what serves as evidence about its server's requests.
func (p *Plan) Reading(from *page.Page, at pcommon.Timestamp) history.Reading {
	r := history.NewReading(at, func(def *metric.Def) (float64, bool) { return p.Value(def, from) })
	r.Schedulers = p.Schedulers
	count, seconds, ok := p.PhaseTotal(phase.KVTransfer, from)
	if !ok {
		return r
	}
	r.Transfers = &history.Histogram{Count: count, Seconds: seconds}
	for _, o := range p.outputs {
		if o.rule.Phase != phase.KVTransfer.String() {
			continue
		}
		within := make([]float64, len(o.bounds))
		for _, part := range o.parts {
			for i := range within {
				within[i] += from.Values[part.slots[i]]
			}
		}
		r.Transfers.AddBuckets(o.bounds, within)
	}
	return r
}
