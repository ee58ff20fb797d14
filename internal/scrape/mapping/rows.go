package mapping

import (
	"fmt"
	"maps"
	"slices"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// Row is a metric that a page can give, for one phase if it has phases.
type Row struct {
	Metric *metric.Def
	Phase  string
}

// Rows lists them all.
func Rows() []Row {
	var rows []Row
	for _, def := range metric.Scraped {
		if def != metric.EnginePhaseDuration {
			rows = append(rows, Row{Metric: def})
			continue
		}
		for _, kind := range [...]phase.Kind{phase.Queue, phase.Prefill, phase.KVTransfer, phase.Decode, phase.Inference} {
			rows = append(rows, Row{def, kind.String()})
		}
	}
	return rows
}

func (r Row) String() string {
	if r.Phase == "" {
		return r.Metric.Name
	}
	return r.Metric.Name + "{" + r.Phase + "}"
}

func rowOf(rule *engine.Rule) Row { return Row{rule.Metric, rule.Phase} }

// PrefixedRule is a rule with the usual prefix of its names.
type PrefixedRule struct {
	*engine.Rule
	prefix string
}

// Rules lists the ways in which an engine gives the row, the best first.
func (r Row) Rules(e *engine.Engine) []PrefixedRule {
	if e.Metrics == nil {
		return nil
	}
	var rules []PrefixedRule
	for _, d := range e.Metrics.Dialects {
		for i := range d.Rules {
			if rowOf(&d.Rules[i]) == r {
				rules = append(rules, PrefixedRule{&d.Rules[i], d.Prefixes[0]})
			}
		}
	}
	return rules
}

// Names lists the series that the rule reads; one that it subtracts starts with a minus.
func (r PrefixedRule) Names() []string {
	var names []string
	var add func(source *engine.Source)
	add = func(source *engine.Source) {
		name := r.prefix + source.Name
		for _, label := range slices.Sorted(maps.Keys(source.Match)) {
			if value := source.Match[label]; value != "" && (source.Outcome == "" || len(r.From) == 1) {
				name += fmt.Sprintf("{%s=%q}", label, value)
			}
		}
		if source.Subtract && source.Outcome == "" {
			name = "-" + name
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
		if source.After != nil {
			add(source.After)
		}
	}
	for i := range r.From {
		add(&r.From[i])
	}
	return names
}

// Gives reports whether the page gives a row.
func (p *Plan) Gives(row Row) bool {
	return slices.ContainsFunc(p.outputs, func(o *output) bool { return rowOf(o.rule) == row })
}
