package mapping

import (
	"math"
	"slices"

	"github.com/phasetree/phasetree/internal/scrape/page"
)

// slack is by how many seconds two sums of the same times may disagree, since
// a page is not written at one instant.
const slack = 1

// partState is what is remembered of a part. Its lists are in the order of the part's slots.
type partState struct {
	// values are the last sound ones, as the page had them; nil before the first.
	values []float64
	sign   float64
	born   float64

	// Of a histogram:
	corrections []float64 // to add to values; nil if there are none
	related     []float64 // the last values of the related histogram
	mean        float64   // of the last interval that needed no correction
	noSum       bool      // the page's sum is no number, and values holds the last that was

	// Of a gauge with Slots:
	leaked, mostSlots float64
}

func (r *partState) read(p *page.Page, o *output, part *part) {
	if r.values == nil {
		r.values = make([]float64, len(part.slots))
	}
	r.sign, r.born = part.sign(), birth(p, part)
	slots := part.slots
	if o.hasSum {
		sum := p.Values[part.series.Sum]
		r.noSum = math.IsNaN(sum) || math.IsInf(sum, 0)
		if r.noSum {
			slots = slots[:len(slots)-1]
		} else {
			r.correct(p, o, part)
		}
	}
	for i, slot := range slots {
		r.values[i] = p.Values[slot]
	}
}

// addTo makes a sum NaN if the part's is no number.
func (r *partState) addTo(total []float64) {
	r.bank(total)
	if r.noSum {
		total[len(total)-1] = math.NaN()
	}
}

// bank adds what the part has counted.
func (r *partState) bank(total []float64) {
	for i, v := range r.values {
		total[i] += r.sign * v
	}
	for i, v := range r.corrections {
		total[i] += v
	}
}

// gains is what a histogram has gained in one interval: the observations up to
// each bound, then all of them, then their sum.
type gains []float64

func (g gains) count() float64 { return g[len(g)-2] }
func (g gains) sum() float64   { return g[len(g)-1] }

// least is the smallest sum that the buckets allow.
func (g gains) least(bounds []float64) float64 {
	sum := 0.0
	for i, bound := range bounds {
		sum += max(bound, 0) * max(g[i+1]-g[i], 0)
	}
	return sum
}

// correct mends what a histogram has gained since the last reading.
func (r *partState) correct(p *page.Page, o *output, part *part) {
	var space [2][64]float64 // most histograms fit, and then need no allocation
	gained, mended := gains(space[0][:0]), gains(space[1][:0])
	for i, slot := range part.slots {
		gained = append(gained, p.Values[slot]-r.values[i])
	}
	mended = append(mended, gained...)
	last := len(gained) - 1
	// A sum that is added up anew from several processes can fall by a rounding error.
	sound := gained.sum() >= -1e-9*math.Abs(r.values[last])

	if related := r.readRelated(p, o, part); related != nil && part.source.After != nil {
		// Which waits belong to one request is not known. At least as many
		// exceed a bound in all as exceed it in either part.
		for i := range o.bounds {
			mended[i] = min(gained[i], max(gained.count()-(related.count()-related[i]), 0))
		}
		mended[last] += max(related.sum(), 0)
	} else if related != nil && related.count() >= gained.count() {
		sound = sound && gained.sum() >= gained.least(o.bounds)-slack && gained.sum() <= related.sum()+slack
		// No observation can be longer than all the requests together.
		if i, _ := slices.BinarySearch(o.bounds, related.sum()+slack); !sound && i < len(o.bounds) {
			for j := i + 1; j < last; j++ {
				mended[j] = mended[i]
			}
		}
	}
	if !sound {
		// The time of the other requests is lost in the fault. No time at all
		// would read as a sudden gain in speed.
		mended[last] = max(r.mean*mended.count(), mended.least(o.bounds))
	} else if gained.count() > 0 {
		r.mean = max(gained.sum(), 0) / gained.count()
	}

	if r.corrections == nil && !slices.Equal(gained, mended) {
		r.corrections = make([]float64, len(gained))
	}
	for i := range r.corrections {
		r.corrections[i] += mended[i] - gained[i]
	}
}

// readRelated is what the related histogram has gained, on the output's bounds;
// nil if there is none that is sound.
func (r *partState) readRelated(p *page.Page, o *output, part *part) gains {
	s := part.related
	if s == nil || s.Sum == page.Absent || !p.Sound(s) || !page.IsCount(p.Values[s.Sum]) {
		return nil
	}
	n := len(o.bounds) + 2
	if r.related == nil {
		r.related = make([]float64, 2*n) // the second half holds the result
	}
	gained := r.related[n:]
	for i := range gained {
		slot := s.Value
		if i == n-1 {
			slot = s.Sum
		} else if i < len(o.bounds) {
			// The next bound up, so that none is taken for longer than it was.
			if at, _ := slices.BinarySearch(s.Bounds, o.bounds[i]); at < len(s.Bounds) {
				slot = s.Buckets[at]
			}
		}
		gained[i], r.related[i] = max(p.Values[slot]-r.related[i], 0), p.Values[slot]
	}
	return gained
}

// withoutLeak is a gauge of waiting requests less those that gave up, which is
// all that it showed when a slot was last seen to be free.
func (r *partState) withoutLeak(waiting, slots float64) float64 {
	if !page.IsCount(waiting) || !page.IsCount(slots) {
		return waiting
	}
	r.mostSlots = max(r.mostSlots, slots)
	if slots == 0 || slots < r.mostSlots || waiting < r.leaked {
		r.leaked = waiting
	}
	return waiting - r.leaked
}
