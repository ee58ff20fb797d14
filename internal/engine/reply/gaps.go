package reply

import (
	"slices"
	"time"
)

// GapBounds are the bucket bounds of Gaps, in seconds.
var GapBounds = [...]float64{.001, .0025, .005, .01, .025, .05, .075, .1, .15, .2, .3, .4, .5, .75, 1, 2.5, 5, 10}

// Gaps is a histogram of the times between a stream's outputs. It is kept per
// request, so that a chunk takes no lock.
type Gaps struct {
	Counts [len(GapBounds) + 1]uint64
	Sum    time.Duration
}

func (g *Gaps) add(gap time.Duration) {
	bucket, _ := slices.BinarySearch(GapBounds[:], gap.Seconds())
	g.Counts[bucket]++
	g.Sum += gap
}
