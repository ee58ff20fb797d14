package mapping

import (
	"fmt"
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

// Spelled is a rule with the usual prefix of its names.
type Spelled struct {
	*engine.Rule
	prefix string
}

// Rules lists the ways in which an engine gives the row, the best first.
func (r Row) Rules(e *engine.Engine) []Spelled {
	if e.Metrics == nil {
		return nil
	}
	var rules []Spelled
	for _, d := range e.Metrics.Dialects {
		for i := range d.Rules {
			if rowOf(&d.Rules[i]) == r {
				rules = append(rules, Spelled{&d.Rules[i], d.Prefixes[0]})
			}
		}
	}
	return rules
}

// Names lists the series that the rule adds up.
func (s Spelled) Names() []string {
	var names []string
	for _, source := range s.From {
		name := s.prefix + source.Name
		if source.Value != "" && len(s.From) == 1 {
			name += fmt.Sprintf("{%s=%q}", source.Label, source.Value)
		}
		names = append(names, name)
	}
	return slices.Compact(names)
}

// Gives reports whether the page gives a row.
func (p *Plan) Gives(row Row) bool {
	return slices.ContainsFunc(p.outputs, func(o *output) bool { return rowOf(o.rule) == row })
}
