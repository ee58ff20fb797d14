package mapping

import (
	"maps"
	"slices"
	"strings"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/scrape/page"
)

// minNames is how many of a dialect's names must share a prefix that it does
// not list, for them to be taken as its own.
const minNames = 3

// matchedDialect is a dialect that a page holds.
type matchedDialect struct {
	*engine.Dialect
	engine *engine.Engine
	// families are named without their prefix.
	families map[string]*page.Family
}

// dialects lists every engine's, the outer ones last. names holds the families that each one's table names.
var dialects, names = listDialects()

func listDialects() ([]matchedDialect, map[*engine.Dialect]map[string]bool) {
	var inner, outer []matchedDialect
	names := map[*engine.Dialect]map[string]bool{}
	for _, e := range all.All {
		if e.Metrics == nil {
			continue
		}
		for i := range e.Metrics.Dialects {
			d := &e.Metrics.Dialects[i]
			if d.Outer {
				outer = append(outer, matchedDialect{Dialect: d, engine: e})
			} else {
				inner = append(inner, matchedDialect{Dialect: d, engine: e})
			}
			names[d] = namesIn(d)
		}
	}
	return append(inner, outer...), names
}

func namesIn(d *engine.Dialect) map[string]bool {
	names := map[string]bool{}
	for _, name := range d.Marks {
		names[name] = true
	}
	for _, rule := range d.Rules {
		for _, source := range rule.From {
			names[source.Name], names[histogramOf(source.Name)] = true, true
			if related := relatedTo(&source); related != nil {
				names[related.Name] = true
			}
		}
	}
	return names
}

// recognize lists the dialects that count, the best first. They are those of
// one engine, and of what hosts it.
func recognize(layout *page.Layout) []matchedDialect {
	flat := make([]string, len(layout.Families))
	for i, f := range layout.Families {
		flat[i] = page.Flat(f.Name)
	}
	var found []matchedDialect
	for _, d := range dialects {
		if d.families = d.familiesUnder(d.Prefixes, layout, flat); len(d.families) > 0 {
			found = append(found, d)
		}
	}
	// A renamed engine may keep its prefix on a few series of no use to us.
	if !slices.ContainsFunc(found, func(d matchedDialect) bool { return !d.Outer && d.known() > 0 }) {
		if d, ok := underAnotherPrefix(layout, flat); ok {
			found = slices.Insert(found, 0, d)
		}
	}
	if len(found) == 0 {
		return nil
	}
	e := found[0].engine
	return slices.DeleteFunc(found, func(d matchedDialect) bool { return d.engine != e && !d.Hosts })
}

// underAnotherPrefix finds the dialect of which most names share some prefix,
// as under a wrapper or a setting that renames them.
func underAnotherPrefix(layout *page.Layout, flat []string) (best matchedDialect, ok bool) {
	most := minNames - 1
	for _, d := range dialects {
		if d.Outer {
			continue
		}
		for _, prefix := range d.likelyPrefixes(flat) {
			d.families = d.familiesUnder([]string{prefix}, layout, flat)
			known := d.known()
			if d.wrapped(prefix) && known > 0 {
				known += len(flat) + minNames
			} else if d.ModelLabel != "" && len(d.models()) == 0 {
				continue
			}
			if known > most {
				best, most, ok = d, known, true
			}
		}
	}
	return best, ok
}

// wrapped reports whether a prefix is the dialect's own behind another.
func (d *matchedDialect) wrapped(prefix string) bool {
	return d.Prefixes[0] != "" && strings.HasSuffix(prefix, "_"+d.Prefixes[0])
}

// likelyPrefixes lists the first few that stand before a mark, or wrap the dialect's own.
func (d *matchedDialect) likelyPrefixes(flat []string) []string {
	const maxPrefixes = 8
	var prefixes []string
	for _, name := range flat {
		for known := range names[d.Dialect] {
			prefix, ok := strings.CutSuffix(name, known)
			marked := ok && slices.Contains(d.Marks, known) && (prefix == "" || strings.HasSuffix(prefix, "_"))
			if (marked || ok && d.wrapped(prefix)) && !slices.Contains(prefixes, prefix) {
				prefixes = append(prefixes, prefix)
			}
		}
		if len(prefixes) >= maxPrefixes {
			break
		}
	}
	return prefixes
}

func (d *matchedDialect) familiesUnder(prefixes []string, layout *page.Layout, flat []string) map[string]*page.Family {
	families := map[string]*page.Family{}
	for _, prefix := range prefixes {
		for i, f := range layout.Families {
			name, ok := strings.CutPrefix(flat[i], prefix)
			if !ok || families[name] != nil || prefix == "" && !names[d.Dialect][name] {
				continue
			}
			if !slices.ContainsFunc(d.Requires, func(label string) bool { return f.Series[0].Labels.Get(label) == "" }) {
				families[name] = f
			}
		}
	}
	return families
}

// known is how many of the families the dialect's table names.
func (d *matchedDialect) known() int {
	n := 0
	for name := range names[d.Dialect] {
		if d.families[name] != nil {
			n++
		}
	}
	return n
}

// models lists the models that the dialect's series name.
func (d *matchedDialect) models() []string {
	models := map[string]bool{}
	for _, f := range d.families {
		for _, s := range f.Series {
			if name := s.Labels.Get(d.ModelLabel); name != "" && !slices.Contains(d.Placeholders, name) {
				models[name] = true
			}
		}
	}
	return slices.Collect(maps.Keys(models))
}
