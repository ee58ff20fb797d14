package mapping

import (
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/scrape/page"
)

// Value is a gauge, a counter or a histogram's count as the page has it, added
// over models and outcomes; a utilization is their mean. The page must have the
// plan's layout. A counter falls when its server restarts.
func (p *Plan) Value(def *metric.Def, from *page.Page) (float64, bool) {
	var all tally
	for _, o := range p.outputs {
		if o.rule.Metric == def {
			all.add(o.value(from))
		}
	}
	return all.of(def)
}

// PhaseTotal is the count and sum of a phase's histogram as the page has them,
// added over models. It is not ok if a sum is missing or is no time.
func (p *Plan) PhaseTotal(kind phase.Kind, from *page.Page) (count, seconds float64, ok bool) {
	for _, o := range p.outputs {
		if o.rule.Phase != kind.String() {
			continue
		}
		for _, part := range o.parts {
			s := part.series
			if s.Sum == page.Absent || !page.IsCount(from.Values[s.Sum]) || !page.IsCount(from.Values[s.Value]) {
				return 0, 0, false
			}
			count, seconds, ok = count+from.Values[s.Value], seconds+o.inOurUnit(from.Values[s.Sum]), true
		}
	}
	return count, seconds, ok
}

// value adds up the parts that hold a sound number or count.
func (o *output) value(p *page.Page) (float64, bool) {
	var parts tally
	for _, part := range o.parts {
		v := p.Values[part.slots[len(o.bounds)]]
		parts.add(v, page.IsCount(v))
	}
	return parts.of(o.rule.Metric)
}

// tally adds up values, some of which may be missing.
type tally struct{ sum, n float64 }

func (t *tally) add(value float64, ok bool) {
	if ok {
		t.sum, t.n = t.sum+value, t.n+1
	}
}

func (t *tally) of(def *metric.Def) (float64, bool) {
	if def == metric.KVCacheUtilization && t.n > 0 {
		return t.sum / t.n, true
	}
	return t.sum, t.n > 0
}
