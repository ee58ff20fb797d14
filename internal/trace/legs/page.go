package legs

import (
	"math"
	"slices"
	"time"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/history"
)

const (
	// clockSkew is by how much an engine's clock may differ from the collector's.
	clockSkew = time.Second
	// maxStretch is how far outside a wait two readings may lie in all, and still
	// tell of the link during it. It is two default collection intervals.
	maxStretch = 30 * time.Second
)

// connector says whether a page shows a KV connector.
type connector uint8

const (
	unknown connector = iota
	present
	absent
)

func connectorOf(page *history.Page) (c connector) {
	page.Read(func(readings history.Readings) {
		if len(readings) == 0 {
			return
		}
		switch latest := &readings[len(readings)-1]; {
		case latest.Transfers != nil:
			c = present
		case latest.TokensTransferred == 0 && latest.TokensInput > 0:
			c = absent
		}
	})
	return c
}

// fetches says how many of the prompts of some time a server fetched the cache of.
type fetches uint8

const (
	untold fetches = iota
	none
	some
	all
)

// fetchesOn tells that from a page, for the time that a request waited, and
// whether a reading that could say more is still awaited.
func fetchesOn(page *history.Page, run *history.Run, declared bool) (f fetches, awaited bool) {
	page.Read(func(readings history.Readings) {
		if len(readings) == 0 {
			return
		}
		around := phase.Interval{Start: phase.After(run.Queued, -clockSkew), End: phase.After(run.FirstToken, clockSkew)}
		awaited = readings.From(around.End) == len(readings)
		// Failing readings on both sides, the totals since the server's start say less.
		first, last := &history.Reading{Transfers: new(history.Histogram)}, &readings[min(readings.From(around.End), len(readings)-1)]
		covering := readings.Covering(around)
		if len(covering) > 0 {
			first = &covering[0]
		} else if phase.Between(last.At, run.FirstToken).Abs() > maxStretch {
			return
		}
		fetched, input := last.TokensTransferred-first.TokensTransferred, last.TokensInput-first.TokensInput
		timed := first.Transfers != nil && last.Transfers != nil
		// Offloading to host memory counts as transferred tokens too, so they need the hint.
		fetching := timed && last.Transfers.Count > first.Transfers.Count || fetched > 0 && declared
		switch {
		case fetching && !awaited && input-fetched < float64(run.Input):
			f = all
		case fetching:
			f = some
		case !awaited && (fetched == 0 || timed && math.IsNaN(fetched)):
			f = none
		}
	})
	return f, awaited
}

// transferOn gives a leg's transfer from the connector's histogram: the mean of
// those that ended around its wait, scaled by its prompt. None of them took
// longer than longest. ok is false if the page does not tell, or not yet.
func transferOn(page *history.Page, run *history.Run) (transfer, longest time.Duration, ok, awaited bool) {
	page.Read(func(readings history.Readings) {
		awaited = len(readings) > 0 && readings.From(run.FirstToken) == len(readings) && readings[len(readings)-1].Transfers != nil
		covering := readings.Covering(phase.Interval{Start: run.Queued, End: run.FirstToken})
		if len(covering) == 0 {
			return
		}
		first, last := &covering[0], &covering[len(covering)-1]
		if first.Transfers == nil || last.Transfers == nil || phase.Between(first.At, last.At)-run.Wait() > maxStretch {
			return
		}
		count, seconds := last.Transfers.Count-first.Transfers.Count, last.Transfers.Seconds-first.Transfers.Seconds
		ok = count > 0 && seconds > 0 && seconds < 1e6
		if !ok {
			return
		}
		mean := seconds / count
		if tokens := last.TokensTransferred - first.TokensTransferred; tokens > 0 && run.Input > 0 {
			mean = seconds * min(float64(run.Input)/tokens, 1)
		}
		transfer, longest = inSeconds(mean), inSeconds(min(seconds, upperBound(first.Transfers, last.Transfers)))
		if len(last.Transfers.Bounds) == 0 {
			longest = transfer
		}
	})
	return transfer, longest, ok, awaited
}

// upperBound is the lowest bound that holds every observation between two readings.
func upperBound(first, last *history.Histogram) float64 {
	if slices.Equal(first.Bounds, last.Bounds) {
		for i, bound := range last.Bounds {
			if last.Within[i]-first.Within[i] >= last.Count-first.Count {
				return bound
			}
		}
	}
	return math.Inf(1)
}

func inSeconds(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
