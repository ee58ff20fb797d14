package explain

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/instance"
)

// Abandoned is the key in Counted.Outcomes of requests that began and never finished. It is a lower bound.
const Abandoned = "abandoned"

// Counted is what a server's metrics counted between their first reading and
// their last. It includes the requests that left no span.
type Counted struct {
	Instance string `json:"instance"`
	// Outcomes has those values of phasetree.outcome that the engine reports, and Abandoned.
	Outcomes map[string]int64 `json:"outcomes"`
}

// counters holds each server's counts of requests, from its start.
type counters map[instance.ID][]counterReading

type counterReading struct {
	at       pcommon.Timestamp
	outcomes map[string]float64
}

// report counts from the last reading before a period to the first after it. A zero time is no bound.
func (cs counters) report(since, until time.Time) (counted []Counted) {
	for server, readings := range cs {
		slices.SortFunc(readings, func(a, b counterReading) int { return cmp.Compare(a.at, b.at) })
		for len(readings) > 1 && !readings[1].at.AsTime().After(since) {
			readings = readings[1:]
		}
		for !until.IsZero() && len(readings) > 1 && !readings[len(readings)-2].at.AsTime().Before(until) {
			readings = readings[:len(readings)-1]
		}
		c, last := Counted{server.String(), map[string]int64{}}, readings[0].outcomes
		for _, reading := range readings[1:] {
			for outcome, n := range reading.outcomes {
				if n >= last[outcome] { // Otherwise it has restarted from 0.
					n -= last[outcome]
				}
				c.Outcomes[outcome] += int64(n)
			}
			last = reading.outcomes
		}
		if len(c.Outcomes) > 0 {
			counted = append(counted, c)
		}
	}
	slices.SortFunc(counted, func(a, b Counted) int { return cmp.Compare(a.Instance, b.Instance) })
	return counted
}
