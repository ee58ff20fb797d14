package mapping

import (
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/scrape/page"
)

// spoken is a dialect that a page holds.
type spoken struct {
	*engine.Dialect
	engine *engine.Engine
	// families are named without their prefix.
	families map[string]*page.Family
}

// recognize lists the dialects that count, the best first. They are those of
// one engine, and of what hosts it.
func recognize(layout *page.Layout) []spoken {
	names := make([]string, len(layout.Families))
	for i, f := range layout.Families {
		names[i] = page.Flat(f.Name)
	}
	var found []spoken
	for _, outer := range [...]bool{false, true} {
		for _, e := range all.All {
			if e.Metrics == nil {
				continue
			}
			for i := range e.Metrics.Dialects {
				d := &e.Metrics.Dialects[i]
				if d.Outer != outer || len(found) > 0 && found[0].engine != e && !d.Hosts {
					continue
				}
				if families := familiesOf(d, layout, names); len(families) > 0 {
					found = append(found, spoken{d, e, families})
				}
			}
		}
	}
	return found
}

func familiesOf(d *engine.Dialect, layout *page.Layout, names []string) map[string]*page.Family {
	families := map[string]*page.Family{}
	for _, prefix := range d.Prefixes {
		for i, f := range layout.Families {
			name, ok := strings.CutPrefix(names[i], prefix)
			if !ok || families[name] != nil || prefix == "" && !mentions(d, name) {
				continue
			}
			if !slices.ContainsFunc(d.Requires, func(label string) bool { return f.Series[0].Labels.Get(label) == "" }) {
				families[name] = f
			}
		}
	}
	return families
}

func mentions(d *engine.Dialect, name string) bool {
	return slices.Contains(d.Marks, name) || slices.ContainsFunc(d.Rules, func(r engine.Rule) bool {
		return slices.ContainsFunc(r.From, func(s engine.Source) bool { return s.Name == name })
	})
}

// models lists the models that the dialect's series name.
func (d spoken) models(into map[string]bool) {
	for _, f := range d.families {
		for _, s := range f.Series {
			if name := s.Labels.Get(d.ModelLabel); name != "" {
				into[name] = true
			}
		}
	}
}

// find returns the series that a source names, and the one slot of each that
// it means, unless it means whole histograms.
func (d spoken) find(name string, histogram bool) ([]*page.Series, func(*page.Series) page.Slot) {
	value := func(s *page.Series) page.Slot { return s.Value }
	if f := d.families[name]; f != nil {
		if f.Type == model.MetricTypeSummary || histogram != (f.Type == model.MetricTypeHistogram) {
			return nil, nil
		}
		return f.Series, value
	}
	base, isSum := strings.CutSuffix(name, "_sum")
	f := d.families[strings.TrimSuffix(base, "_count")]
	switch {
	case f == nil || f.Type != model.MetricTypeHistogram:
		return nil, nil
	case isSum:
		return f.Series, func(s *page.Series) page.Slot { return s.Sum }
	default:
		return f.Series, value
	}
}
