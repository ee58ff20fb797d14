// Package mapping turns an engine's page into our metrics, by the tables in the
// engine's package. A Plan says which samples make which series, and lasts as
// long as the page's layout; Totals keeps the sums right from scrape to scrape.
package mapping

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/scrape/page"
	"github.com/phasetree/phasetree/internal/server/target"
)

// Plan is what one layout gives for one target. What the target declares goes
// before what the page says.
type Plan struct {
	// Engine is nil if it is neither declared nor recognised.
	Engine *engine.Engine
	// Recognized is the engine whose page this is, or nil.
	Recognized *engine.Engine
	// Hosts says that the server sends the spans of an engine that the page does not name.
	Hosts bool
	// Models lists the models that the page has metrics of.
	Models []string
	// Model is empty unless the server has just one.
	Model string
	Role  phase.Role
	// Schedulers is how many the page shows, each with a queue of its own; 0 if it does not tell.
	Schedulers int

	instance string
	up       page.Labels
	outputs  []*output // those of one metric are neighbours
}

// output is one of our series.
type output struct {
	rule           *engine.Rule
	model, outcome string
	parts          []part

	labels page.Labels
	key    string
	bounds []float64
	hasSum bool
}

// part is a series of the page that is added into an output.
type part struct {
	// key stays the same for as long as the engine keeps the series.
	key    string
	series *page.Series
	// slots holds a number's value; or a histogram's buckets, count and, if it has one, sum.
	slots []page.Slot
}

// NewPlan works out the plan for a layout, which may be empty.
func NewPlan(layout *page.Layout, t *target.Target) *Plan {
	p := &Plan{Engine: t.Engine, Model: t.Model, Role: t.Role, instance: t.Instance()}
	dialects := recognize(layout)
	if len(dialects) > 0 {
		p.Recognized, p.Hosts = dialects[0].engine, dialects[0].Hosts
		p.Engine = cmp.Or(p.Engine, p.Recognized)
	}
	inner, roles := map[string]bool{}, map[phase.Role]bool{}
	type choice struct {
		Row
		model string
	}
	chosen := map[choice]*engine.Rule{}
	for _, d := range dialects {
		if !d.Outer {
			d.models(inner)
		}
		for i := range d.Rules {
			rule := &d.Rules[i]
			for _, o := range d.apply(rule) {
				c := choice{rowOf(rule), o.model}
				if d.Outer && len(inner) > 0 && !inner[o.model] || cmp.Or(chosen[c], rule) != rule {
					continue
				}
				chosen[c] = rule
				p.outputs = append(p.outputs, o)
				if rule.PerScheduler {
					p.Schedulers += len(o.parts)
				}
				for _, part := range o.parts {
					if role, ok := phase.ParseRole(part.series.Labels.Get(d.RoleLabel)); ok {
						roles[role] = true
					}
				}
			}
		}
	}
	p.identify(inner, slices.Collect(maps.Keys(roles)))
	return p
}

// identify settles the model and role, and labels the outputs with them.
func (p *Plan) identify(models map[string]bool, roles []phase.Role) {
	for _, o := range p.outputs {
		models[o.model] = true
	}
	unnamed := models[""]
	delete(models, "")
	p.Models = slices.Sorted(maps.Keys(models))
	if len(p.Models) == 1 {
		p.Model = cmp.Or(p.Model, p.Models[0])
	}
	if len(roles) == 1 {
		p.Role = cmp.Or(p.Role, roles[0])
	}
	p.up = p.labels(p.Model, "", "")
	p.outputs = slices.DeleteFunc(p.outputs, func(o *output) bool { return p.Role != "" && o.rule.NotOn == p.Role })
	for _, o := range p.outputs {
		// One name for several models would give two series the same labels.
		if len(p.Models) == 0 || len(p.Models) == 1 && !unnamed {
			o.model = p.Model
		}
		o.labels = p.labels(o.model, o.rule.Phase, o.outcome)
		o.key = o.rule.Metric.Name + o.labels.Key()
	}
	slices.SortStableFunc(p.outputs, func(a, b *output) int {
		return slices.Index(metric.Scraped, a.rule.Metric) - slices.Index(metric.Scraped, b.rule.Metric)
	})
}

func (p *Plan) labels(model, phase, outcome string) page.Labels {
	return slices.DeleteFunc(page.Labels{
		{Name: attr.Model, Value: model},
		{Name: attr.Engine, Value: p.EngineName()},
		{Name: attr.Instance, Value: p.instance},
		{Name: attr.Outcome, Value: outcome},
		{Name: attr.Phase, Value: phase},
		{Name: attr.Role, Value: string(p.Role)},
	}, func(l page.Label) bool { return l.Value == "" })
}

// EngineName is empty if the engine is unknown.
func (p *Plan) EngineName() string {
	if p.Engine == nil {
		return ""
	}
	return p.Engine.Name
}

// apply makes a rule's outputs, one for each model and outcome.
func (d spoken) apply(rule *engine.Rule) []*output {
	var outputs []*output
	byLabels, taken := map[[2]string]*output{}, map[*page.Series]bool{}
	for _, source := range rule.From {
		all, slotOf := d.find(source.Name, rule.Metric.Kind == metric.Histogram)
		fitting := slices.DeleteFunc(slices.Clone(all), func(s *page.Series) bool {
			return taken[s] || slotOf(s) == page.Absent || s.Labels.Get(source.Label) != source.Value
		})
		for _, s := range d.withoutMirrors(fitting) {
			taken[s] = true
			model := s.Labels.Get(d.ModelLabel)
			o := byLabels[[2]string{model, source.Outcome}]
			if o == nil {
				o = &output{rule: rule, model: model, outcome: source.Outcome}
				byLabels[[2]string{model, source.Outcome}] = o
				outputs = append(outputs, o)
			}
			o.parts = append(o.parts, part{source.Name + d.partLabels(s).Key(), s, []page.Slot{slotOf(s)}})
		}
	}
	if rule.Metric.Kind == metric.Histogram {
		for _, o := range outputs {
			o.alignBuckets()
		}
	}
	return outputs
}

// withoutMirrors keeps the series of each replica's lowest rank.
func (d spoken) withoutMirrors(series []*page.Series) []*page.Series {
	if d.Mirrors == nil {
		return series
	}
	replica := func(s *page.Series) [2]string {
		return [2]string{s.Labels.Get(d.ModelLabel), s.Labels.Get(d.Mirrors.Replica)}
	}
	rank := func(s *page.Series) []int {
		numbers := make([]int, len(d.Mirrors.Ranks))
		for i, label := range d.Mirrors.Ranks {
			numbers[i], _ = strconv.Atoi(cmp.Or(s.Labels.Get(label), "0")) // what is no number is rank 0
		}
		return numbers
	}
	lowest := map[[2]string][]int{}
	for _, s := range series {
		if low, ok := lowest[replica(s)]; !ok || slices.Compare(rank(s), low) < 0 {
			lowest[replica(s)] = rank(s)
		}
	}
	return slices.DeleteFunc(series, func(s *page.Series) bool { return !slices.Equal(rank(s), lowest[replica(s)]) })
}

// partLabels leaves out the rank, so that a mirror can take over from another.
func (d spoken) partLabels(s *page.Series) page.Labels {
	if d.Mirrors == nil {
		return s.Labels
	}
	return slices.DeleteFunc(slices.Clone(s.Labels), func(l page.Label) bool { return slices.Contains(d.Mirrors.Ranks, l.Name) })
}

// alignBuckets keeps the bounds that all parts have. Any other would need
// counts that no part recorded.
func (o *output) alignBuckets() {
	o.bounds, o.hasSum = slices.Clone(o.parts[0].series.Bounds), true
	for _, p := range o.parts {
		o.hasSum = o.hasSum && p.series.Sum != page.Absent
		o.bounds = slices.DeleteFunc(o.bounds, func(bound float64) bool {
			_, found := slices.BinarySearch(p.series.Bounds, bound)
			return !found
		})
	}
	for i, p := range o.parts {
		slots := make([]page.Slot, 0, len(o.bounds)+2)
		for _, bound := range o.bounds {
			at, _ := slices.BinarySearch(p.series.Bounds, bound)
			slots = append(slots, p.series.Buckets[at])
		}
		if slots = append(slots, p.series.Value); o.hasSum {
			slots = append(slots, p.series.Sum)
		}
		o.parts[i].slots = slots
	}
	for i := range o.bounds {
		o.bounds[i] = o.inOurUnit(o.bounds[i])
	}
}

func (o *output) inOurUnit(v float64) float64 { return v / cmp.Or(o.rule.PerUnit, 1) }
