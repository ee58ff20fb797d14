// Package mapping turns an engine's page into our metrics, by the tables in the
// engine's package. A Plan says which samples make which series, and lasts as
// long as the page's layout; Totals keeps the sums right from scrape to scrape.
package mapping

import (
	"cmp"
	"maps"
	"slices"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/scrape/page"
	"github.com/phasetree/phasetree/internal/server/target"
)

// Plan is what one layout gives for one target. A declared engine or model goes
// before what the page says; a declared role is a hint, and goes after it.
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

	instance, namespace string
	up                  page.Labels
	families            map[*page.Family]bool
	outputs             []*output // those of one metric are neighbours
}

// output is one of our series.
type output struct {
	rule *engine.Rule
	owner
	outcome string
	parts   []part

	labels page.Labels
	key    string
	bounds []float64
	hasSum bool
}

// owner is whose work a series counts. Either may be unknown.
type owner struct {
	model string
	role  phase.Role
}

// part is a series of the page that is added into an output.
type part struct {
	source *engine.Source
	// key stays the same for as long as the engine keeps the series.
	key    string
	series *page.Series
	// related is the series of the source's Within, After or Slots, if the page has it.
	related *page.Series
	// slots holds a number's value; or a histogram's buckets, count and, if it has one, sum.
	slots []page.Slot
}

func (p *part) sign() float64 {
	if p.source.Subtract {
		return -1
	}
	return 1
}

// NewPlan works out the plan for a layout, which may be empty.
func NewPlan(layout *page.Layout, t *target.Target) *Plan {
	p := &Plan{Engine: t.Engine, instance: t.Instance(), namespace: t.Pod.Namespace, families: map[*page.Family]bool{}}
	dialects := recognize(layout)
	if len(dialects) > 0 {
		p.Recognized, p.Hosts = dialects[0].engine, dialects[0].Hosts
		p.Engine = cmp.Or(p.Engine, p.Recognized)
	}
	var matches []match
	for i := range dialects {
		d := &dialects[i]
		matches = d.appendMatches(matches)
		for name, f := range d.families {
			p.families[f] = p.families[f] || names[d.Dialect][name]
		}
	}
	matches = p.settleModels(dialects, matches, t.Model)
	matches = p.settleRoles(matches, t.Role)
	p.up = p.labels(metric.Up, owner{p.Model, p.Role}, "", "")
	p.combine(matches)
	return p
}

// settleModels finds the server's models, gives each match its own, and drops
// the matches that are no model's.
func (p *Plan) settleModels(dialects []matchedDialect, matches []match, declared string) []match {
	models, hidden := map[string]bool{}, map[string][]*metric.Def{}
	for _, d := range dialects {
		if !d.Outer {
			for _, model := range d.models() {
				models[model], hidden[model] = true, append(hidden[model], d.Hides...)
			}
		}
	}
	// A host may know its engine's model by another name.
	inner := len(models) > 0
	matches = slices.DeleteFunc(matches, func(m match) bool {
		return m.dialect.Hosts && inner && m.model != "" && !models[m.model] ||
			m.dialect.Outer && slices.Contains(hidden[m.model], m.rule.Metric)
	})
	isStep := func(m match) bool {
		_, engines := hidden[m.model]
		return !engines && m.dialect.Steps != nil && m.dialect.Steps.MatchString(m.model)
	}
	steps := map[string]bool{}
	for _, m := range matches {
		switch {
		case m.model == "" || steps[m.model] || models[m.model]:
		case isStep(m):
			steps[m.model] = true
		default:
			models[m.model] = true
		}
	}
	if len(models) == 0 {
		models, steps = steps, nil
	}
	p.Models, p.Model = slices.Sorted(maps.Keys(models)), declared
	if len(p.Models) == 1 {
		p.Model = cmp.Or(declared, p.Models[0])
	}

	kept := matches[:0]
	for _, m := range matches {
		switch {
		case steps[m.model]:
			if m.rule.Metric != metric.RequestsWaiting {
				continue
			}
		case m.placeholder && len(p.Models) > 0:
			// These are requests for a model that the server lacks: they end, but none is served.
			if m.rule.Metric != metric.RequestsFinished {
				continue
			}
		case len(p.Models) <= 1:
			m.model = p.Model
		}
		kept = append(kept, m)
	}
	return kept
}

// settleRoles gives each match its role, and drops those that mean something
// else in it. A gateway's page has several.
func (p *Plan) settleRoles(matches []match, declared phase.Role) []match {
	var roles []phase.Role
	for _, m := range matches {
		if m.role != "" && !slices.Contains(roles, m.role) {
			roles = append(roles, m.role)
		}
	}
	var stated phase.Role
	if len(roles) == 1 {
		stated = roles[0]
	}
	p.Role = cmp.Or(stated, declared)
	matches = slices.DeleteFunc(matches, func(m match) bool { return m.rule.NotOn != "" && m.rule.NotOn == cmp.Or(m.role, stated) })
	for i := range matches {
		matches[i].role = cmp.Or(matches[i].role, p.Role)
	}
	return matches
}

// combine makes an output of the matches that share their labels. The best
// rule comes first among them, and what is added before what is subtracted.
func (p *Plan) combine(matches []match) {
	type choice struct {
		Row
		owner
	}
	type series struct {
		choice
		outcome string
	}
	chosen, outputs := map[choice]*engine.Rule{}, map[series]*output{}
	for _, m := range matches {
		key := series{choice{rowOf(m.rule), m.owner}, m.source.Outcome}
		o := outputs[key]
		if o == nil && (m.rule.Adds || m.source.Subtract) || !m.rule.Adds && cmp.Or(chosen[key.choice], m.rule) != m.rule {
			continue
		}
		if o == nil {
			o = &output{rule: m.rule, owner: m.owner, outcome: key.outcome, labels: p.labels(m.rule.Metric, m.owner, m.rule.Phase, key.outcome)}
			o.key = o.rule.Metric.Name + o.labels.Key()
			chosen[key.choice], outputs[key] = m.rule, o
			p.outputs = append(p.outputs, o)
		}
		o.parts = append(o.parts, m.part)
		if m.rule.PerScheduler {
			p.Schedulers++
		}
	}
	for _, o := range p.outputs {
		if o.rule.Metric.Kind == metric.Histogram {
			o.alignBuckets()
		}
	}
	slices.SortStableFunc(p.outputs, func(a, b *output) int {
		return slices.Index(metric.Scraped, a.rule.Metric) - slices.Index(metric.Scraped, b.rule.Metric)
	})
}

func (p *Plan) labels(def *metric.Def, of owner, phase, outcome string) page.Labels {
	var provider string
	if def.NeedsProvider() {
		provider = p.EngineName()
	}
	return slices.DeleteFunc(page.Labels{
		{Name: attr.Provider, Value: provider},
		{Name: attr.Model, Value: of.model},
		{Name: attr.Namespace, Value: p.namespace},
		{Name: attr.Engine, Value: p.EngineName()},
		{Name: attr.Instance, Value: p.instance},
		{Name: attr.Outcome, Value: outcome},
		{Name: attr.Phase, Value: phase},
		{Name: attr.Role, Value: string(of.role)},
	}, func(l page.Label) bool { return l.Value == "" })
}

// Needs reports whether the engine's table names a family of the page.
func (p *Plan) Needs(f *page.Family) bool { return p.families[f] }

// EngineName is empty if the engine is unknown.
func (p *Plan) EngineName() string {
	if p.Engine == nil {
		return ""
	}
	return p.Engine.Name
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
