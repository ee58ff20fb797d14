package mapping

import (
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/scrape/page"
)

const (
	// maxVanished is how many vanished parts of a sum are remembered one by one,
	// so that one that comes back is not counted twice.
	maxVanished = 256
	// birthJitter is by how many seconds a process's reading of its own start may vary.
	birthJitter = 1.5
)

// total is the running value of a counter or histogram: what its parts hold
// now, and what they held before they vanished or began again. It is a list of
// numbers, in the order of a part's slots.
type total struct {
	*output
	start    pcommon.Timestamp
	states   []*partState // one for each part
	vanished map[string]*partState
	banked   []float64
	// highest is the most that a counter has shown since its start.
	highest float64
	// proven says that a part has counted something, or is one that always does.
	proven bool
}

// follow carries the states over to the same series of a new plan.
func (t *total) follow(o *output) {
	if t.output == nil || t.hasSum != o.hasSum || !slices.Equal(t.bounds, o.bounds) || t.rule != o.rule {
		*t = total{banked: make([]float64, len(o.parts[0].slots)), proven: t.proven}
	}
	known := t.vanished
	if known == nil {
		known = map[string]*partState{}
	}
	for i, r := range t.states {
		known[t.parts[i].key] = r
	}
	t.proven = t.proven || slices.ContainsFunc(o.parts, func(p part) bool { return !p.source.Unreliable })
	t.output, t.states, t.vanished = o, make([]*partState, len(o.parts)), nil
	for i, p := range o.parts {
		if t.states[i] = known[p.key]; t.states[i] == nil {
			t.states[i] = new(partState)
		}
		delete(known, p.key)
	}
	if len(known) > maxVanished {
		for _, r := range known {
			r.bank(t.banked)
		}
	} else if len(known) > 0 {
		t.vanished = known
	}
}

// level is a gauge's value.
func (t *total) level(p *page.Page) (float64, bool) {
	var parts adder
	for i := range t.parts {
		part := &t.parts[i]
		value := p.Values[part.slots[0]]
		if part.related != nil {
			value = t.states[i].withoutLeak(value, p.Values[part.related.Value])
		}
		parts.add(value, part.sign())
	}
	return parts.of(t.rule.Metric)
}

// update reads the parts and appends the total to sum; nothing if no part has
// ever had a value. before is the time of the last good scrape, or 0.
func (t *total) update(sum []float64, p *page.Page, before, now pcommon.Timestamp) []float64 {
	// The series restarts when its parts do. If only some do, it carries on.
	restarted, continued := false, false
	for i := range t.parts {
		if r, part := t.states[i], &t.parts[i]; r.values != nil && !part.source.Level && t.sound(p, part) {
			began := t.beganAgain(r, p, part)
			restarted = restarted || began
			continued = continued || !began && r.values[len(t.bounds)] > 0
		}
	}
	restarted = restarted && !continued
	if restarted {
		clear(t.banked)
		t.vanished, t.start, t.highest = nil, 0, 0
	}
	sum = append(sum, t.banked...)
	firstBorn, known := 0.0, false
	for i := range t.parts {
		r, part := t.states[i], &t.parts[i]
		if restarted {
			*r = partState{}
		}
		if t.sound(p, part) {
			if r.values != nil && !part.source.Level && t.beganAgain(r, p, part) {
				r.bank(t.banked)
				r.bank(sum)
				*r = partState{}
			}
			r.read(p, t.output, part)
		}
		if r.born > 0 && (firstBorn == 0 || r.born < firstBorn) {
			firstBorn = r.born
		}
		known = known || r.values != nil
		r.addTo(sum)
	}
	for _, r := range t.vanished {
		r.bank(sum)
	}
	if !known && t.start == 0 {
		return sum[:0]
	}
	if t.start == 0 {
		t.start = startTime(page.Timestamp(firstBorn), before, now)
	}
	if t.rule.Metric.Kind == metric.Counter {
		// What is subtracted may be counted a moment before what it is taken from.
		t.highest = max(t.highest, sum[0])
		sum[0] = t.highest
	}
	t.proven = t.proven || sum[0] > 0
	return sum
}

// startTime is when a series began. One that is new since the last scrape
// began after it, whatever the server's clock says. A start of now means unknown.
func startTime(born, before, now pcommon.Timestamp) pcommon.Timestamp {
	if before != 0 {
		born = max(born, before+pcommon.Timestamp(time.Millisecond))
	}
	if born == 0 {
		return now
	}
	return min(born, now)
}

// sound leaves out a histogram's sum, whose faults must not cost it its buckets.
func (t *total) sound(p *page.Page, part *part) bool {
	if t.rule.Metric.Kind == metric.Histogram {
		return p.Sound(part.series)
	}
	return page.IsCount(p.Values[part.slots[0]])
}

func birth(p *page.Page, part *part) float64 {
	if created := p.Seconds(part.series.Created); created > 0 {
		return created
	}
	return p.Seconds(p.Started)
}

func (t *total) beganAgain(r *partState, p *page.Page, part *part) bool {
	if born := birth(p, part); born > 0 && r.born > 0 && math.Abs(born-r.born) > birthJitter {
		return true
	}
	// A histogram's sum is left out: added up anew from several processes, it
	// can fall by a rounding error.
	for i, slot := range part.slots[:len(t.bounds)+1] {
		if p.Values[slot] < r.values[i] {
			return true
		}
	}
	return false
}
