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
	readings []*reading // one for each part
	vanished map[string]*reading
	banked   []float64
}

// reading is the last sound value of a part.
type reading struct {
	values []float64 // nil before the first
	born   float64
}

// follow carries the readings over to the same series of a new plan.
func (t *total) follow(o *output) {
	if t.output == nil || t.hasSum != o.hasSum || !slices.Equal(t.bounds, o.bounds) || t.rule != o.rule {
		*t = total{banked: make([]float64, len(o.parts[0].slots))}
	}
	known := t.vanished
	if known == nil {
		known = map[string]*reading{}
	}
	for i, r := range t.readings {
		known[t.parts[i].key] = r
	}
	t.output, t.readings, t.vanished = o, make([]*reading, len(o.parts)), nil
	for i, p := range o.parts {
		if t.readings[i] = known[p.key]; t.readings[i] == nil {
			t.readings[i] = new(reading)
		}
		delete(known, p.key)
	}
	if len(known) > maxVanished {
		for _, r := range known {
			add(t.banked, r.values)
		}
	} else if len(known) > 0 {
		t.vanished = known
	}
}

// update reads the parts and appends the total to sum; nothing if no part has
// ever had a value. before is the time of the last good scrape, or 0.
func (t *total) update(sum []float64, p *page.Page, before, now pcommon.Timestamp) []float64 {
	// The series restarts when its parts do. If only some do, it carries on.
	restarted, continued := false, false
	for i, part := range t.parts {
		if r := t.readings[i]; r.values != nil && t.sound(p, part) {
			began := t.beganAgain(r, p, part)
			restarted = restarted || began
			continued = continued || !began && r.values[len(t.bounds)] > 0
		}
	}
	if restarted = restarted && !continued; restarted {
		clear(t.banked)
		t.vanished, t.start = nil, 0
	}
	sum = append(sum, t.banked...)
	firstBorn, known := 0.0, false
	for i, part := range t.parts {
		r := t.readings[i]
		if restarted {
			r.values = nil
		}
		if t.sound(p, part) {
			if r.values != nil && t.beganAgain(r, p, part) {
				add(t.banked, r.values)
				add(sum, r.values)
			}
			r.read(p, part)
		}
		if r.born > 0 && (firstBorn == 0 || r.born < firstBorn) {
			firstBorn = r.born
		}
		known = known || r.values != nil
		add(sum, r.values)
	}
	for _, r := range t.vanished {
		add(sum, r.values)
	}
	if !known && t.start == 0 {
		return sum[:0]
	}
	if t.start == 0 {
		t.start = startTime(page.Timestamp(firstBorn), before, now)
	}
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

func (t *total) sound(p *page.Page, part part) bool {
	if t.rule.Metric.Kind == metric.Histogram && !p.Sound(part.series) {
		return false
	}
	return page.IsCount(p.Values[part.slots[len(part.slots)-1]])
}

func birth(p *page.Page, part part) float64 {
	if created := p.Seconds(part.series.Created); created > 0 {
		return created
	}
	return p.Seconds(p.Started)
}

func (t *total) beganAgain(r *reading, p *page.Page, part part) bool {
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

func (r *reading) read(p *page.Page, part part) {
	r.values, r.born = slices.Grow(r.values[:0], len(part.slots)), birth(p, part)
	for _, slot := range part.slots {
		r.values = append(r.values, p.Values[slot])
	}
}

func add(to, values []float64) {
	for i, v := range values {
		to[i] += v
	}
}
