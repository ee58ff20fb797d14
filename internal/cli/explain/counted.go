package explain

import (
	"cmp"
	"slices"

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

func (cs counters) report() (counted []Counted) {
	for server, readings := range cs {
		slices.SortFunc(readings, func(a, b counterReading) int { return cmp.Compare(a.at, b.at) })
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
