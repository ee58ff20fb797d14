package mapping

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/scrape/page"
)

// match is a series of the page that a rule selects.
type match struct {
	part
	owner
	dialect *engine.Dialect
	rule    *engine.Rule
	// placeholder says that the series has a model label, which names no model.
	placeholder bool
}

// appendMatches adds those of every rule, in the order of the table.
func (d *matchedDialect) appendMatches(matches []match) []match {
	for i := range d.Rules {
		rule, taken := &d.Rules[i], map[*page.Series]bool{}
		histogram := rule.Metric.Kind == metric.Histogram
		if slices.ContainsFunc(rule.From, func(source engine.Source) bool {
			if !source.Required {
				return false
			}
			series, _ := d.find(&source, histogram)
			return len(series) == 0
		}) {
			continue
		}
		for j := range rule.From {
			source := &rule.From[j]
			series, slotOf := d.find(source, histogram)
			series = slices.DeleteFunc(series, func(s *page.Series) bool { return taken[s] && !source.Subtract })
			related := d.related(source, histogram)
			for _, s := range d.withoutMirrors(series) {
				taken[s] = true
				m := match{dialect: d.Dialect, rule: rule}
				m.part = part{source: source, key: source.Name + d.partKey(s), series: s, slots: []page.Slot{slotOf(s)}}
				if related != nil {
					m.related = related[s.Labels.Key()]
				}
				m.role, _ = phase.ParseRole(s.Labels.Get(d.RoleLabel))
				name := s.Labels.Get(d.ModelLabel)
				m.placeholder = slices.Contains(d.Placeholders, name)
				if !m.placeholder {
					m.model = name
				}
				matches = append(matches, m)
			}
		}
	}
	return matches
}

// histogramOf is the name of the histogram whose sum or count has a name.
func histogramOf(name string) string {
	return strings.TrimSuffix(strings.TrimSuffix(name, "_sum"), "_count")
}

// find returns the series that a source selects, and the one slot of each that
// it means, unless it means whole histograms.
func (d *matchedDialect) find(source *engine.Source, histogram bool) ([]*page.Series, func(*page.Series) page.Slot) {
	f, slotOf := d.families[source.Name], func(s *page.Series) page.Slot { return s.Value }
	if f == nil {
		f, histogram = d.families[histogramOf(source.Name)], true
		if strings.HasSuffix(source.Name, "_sum") {
			slotOf = func(s *page.Series) page.Slot { return s.Sum }
		}
	}
	if f == nil || f.Type == model.MetricTypeSummary || histogram != (f.Type == model.MetricTypeHistogram) {
		return nil, nil
	}
	return slices.DeleteFunc(slices.Clone(f.Series), func(s *page.Series) bool {
		return slotOf(s) == page.Absent || !fits(s.Labels, source.Match)
	}), slotOf
}

func fits(labels page.Labels, want engine.Match) bool {
	for label, values := range want {
		if !slices.Contains(strings.Split(values, "|"), labels.Get(label)) {
			return false
		}
	}
	return true
}

func relatedTo(source *engine.Source) *engine.Source {
	return cmp.Or(source.Within, source.After, source.Slots)
}

// related finds the series that correct those of a source, by the key of the labels that they share.
func (d *matchedDialect) related(source *engine.Source, histogram bool) map[string]*page.Series {
	other := relatedTo(source)
	if other == nil {
		return nil
	}
	series, _ := d.find(other, histogram)
	byLabels := make(map[string]*page.Series, len(series))
	for _, s := range series {
		shared := slices.DeleteFunc(slices.Clone(s.Labels), func(l page.Label) bool { return other.Match[l.Name] != "" })
		byLabels[shared.Key()] = s
	}
	return byLabels
}

// withoutMirrors keeps the series of each replica's lowest rank.
func (d *matchedDialect) withoutMirrors(series []*page.Series) []*page.Series {
	if d.Mirrors == nil {
		return series
	}
	replica := func(s *page.Series) string {
		return slices.DeleteFunc(slices.Clone(s.Labels), func(l page.Label) bool {
			return l.Name != d.ModelLabel && l.Name != d.RoleLabel && !slices.Contains(d.Mirrors.Replicas, l.Name)
		}).Key()
	}
	rank := func(s *page.Series) []int {
		numbers := make([]int, len(d.Mirrors.Ranks))
		for i, label := range d.Mirrors.Ranks {
			numbers[i], _ = strconv.Atoi(cmp.Or(s.Labels.Get(label), "0")) // what is no number is rank 0
		}
		return numbers
	}
	lowest := map[string][]int{}
	for _, s := range series {
		key := replica(s)
		if low, ok := lowest[key]; !ok || slices.Compare(rank(s), low) < 0 {
			lowest[key] = rank(s)
		}
	}
	return slices.DeleteFunc(series, func(s *page.Series) bool { return !slices.Equal(rank(s), lowest[replica(s)]) })
}

// partKey leaves out the rank, so that a mirror can take over from another.
func (d *matchedDialect) partKey(s *page.Series) string {
	if d.Mirrors == nil {
		return s.Labels.Key()
	}
	return slices.DeleteFunc(slices.Clone(s.Labels), func(l page.Label) bool { return slices.Contains(d.Mirrors.Ranks, l.Name) }).Key()
}
