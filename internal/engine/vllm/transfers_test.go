package vllm

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
)

// simulation is a decode server whose trouble starts after a calm minute.
type simulation struct {
	ranks, slots int
	rate         float64 // requests a second for each rank, in trouble
	transfer     float64 // seconds, in trouble
	decode       float64 // seconds, on average
	// earlyFetch fetches a cache while the request waits for a slot, not after.
	earlyFetch bool
}

type simulated struct {
	run
	transfer, queue time.Duration
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func (s simulation) legs() (legs []simulated) {
	const calm, end, step = 60, 240, 0.015
	random := rand.New(rand.NewPCG(1, 1))
	around := func(mean, spread float64) float64 { return mean * (1 + spread*(2*random.Float64()-1)) }
	at := func(s float64) pcommon.Timestamp { return pcommon.Timestamp(time.Hour + seconds(s)) }
	for range s.ranks {
		free := make([]float64, s.slots)
		for now := 0.0; now < end; {
			rate, transfer := s.rate, around(s.transfer, 0.3)
			if now < calm {
				rate, transfer = rate/4, around(0.04, 0.3)
			}
			now += random.ExpFloat64() / rate
			slot := slices.Index(free, slices.Min(free))
			scheduled := max(now, free[slot]) + transfer
			if s.earlyFetch {
				scheduled = max(now+transfer, free[slot])
			}
			free[slot] = scheduled + step + around(s.decode, 0.5)
			leg := simulated{transfer: seconds(transfer), queue: seconds(scheduled - now - transfer)}
			leg.run = run{window: phase.Interval{Start: at(now), End: at(scheduled)}, finished: at(free[slot]), prompt: 2000, step: seconds(step)}
			binary.BigEndian.PutUint64(leg.id[:], uint64(len(legs)+1))
			legs = append(legs, leg)
		}
	}
	slices.SortFunc(legs, func(a, b simulated) int { return cmp.Compare(a.finished, b.finished) })
	return legs
}

// blamedRightly is the share of long windows that are put down to their true cause.
func (s simulation) blamedRightly() float64 {
	var t transfers
	var right, long float64
	judge := func(leg *simulated, last bool) bool {
		estimate, decided := t.estimate(&leg.run, last)
		if window := leg.window.Duration(); decided && window > 500*time.Millisecond {
			if long++; (estimate > window/2) == (leg.transfer > leg.queue) {
				right++
			}
		}
		return decided
	}
	var waiting []*simulated
	for _, leg := range s.legs() {
		for len(waiting) > 0 && phase.Between(waiting[0].finished, leg.finished) > 10*time.Second {
			judge(waiting[0], true)
			waiting = waiting[1:]
		}
		if t.add(leg.run); !judge(&leg, false) {
			waiting = append(waiting, &leg)
		}
	}
	return right / long
}

func TestLongWindowsArePutDownToTheirCause(t *testing.T) {
	for _, c := range []struct {
		name string
		simulation
		atLeast float64
	}{
		{"saturated", simulation{1, 16, 3.2, 0.04, 5, false}, 0.99},
		{"saturated, fetching early", simulation{1, 16, 3.2, 0.04, 5, true}, 0.99},
		{"saturated at 30 requests a second", simulation{1, 150, 31, 0.04, 5, false}, 0.99},
		{"saturated, with a link half as fast", simulation{1, 16, 3.2, 0.08, 5, false}, 0.9},
		{"four ranks that saturate in turn", simulation{4, 16, 2.9, 0.04, 5, false}, 0.9},
		{"slow link at 2 requests a second", simulation{1, 1000, 2, 2, 5, false}, 0.9},
		{"slow link at 5 requests a second", simulation{1, 1000, 5, 2, 5, false}, 0.9},
		{"slow link at 10 requests a second", simulation{1, 1000, 10, 0.8, 5, false}, 0.9},
		// The known limit: a slot has always just come free.
		{"slow link at 30 requests a second", simulation{1, 1000, 30, 0.8, 5, false}, 0},
	} {
		share := c.blamedRightly()
		t.Logf("%s: %.0f%%", c.name, 100*share)
		assert.GreaterOrEqual(t, share, c.atLeast, c.name)
	}
}
