package legs

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/server/history"
)

const (
	epoch = pcommon.Timestamp(1_800_000_000 * time.Second)
	step  = 12 * time.Millisecond
	fast  = 40 * time.Millisecond
)

// load is a simulated decode server.
type load struct {
	rate          float64 // requests a second, after a few calm ones
	slots, tokens int
	transfer      time.Duration
	// slowOneIn makes some transfers 20 times slower.
	slowOneIn int
	sampled   float64
}

type simulated struct {
	phase.Request
	queue, transfer time.Duration
	landed          pcommon.Timestamp
}

// simulate has each request pull its cache, and then wait for a slot.
func (l load) simulate(random *rand.Rand) []*simulated {
	var all []*simulated
	at := epoch
	for i := range 1500 {
		rate, transfer := l.rate, l.transfer
		if i < 10 {
			rate, transfer = 0.2, fast
		} else if l.slowOneIn > 0 && i%l.slowOneIn == 0 {
			transfer *= 20
		}
		at = phase.After(at, inSeconds(random.ExpFloat64()/rate))
		s := &simulated{transfer: time.Duration(float64(transfer) * (0.7 + 0.6*random.Float64()))}
		s.Start, s.landed, s.InputTokens = at, phase.After(at, s.transfer), phase.CountOf(1000)
		all = append(all, s)
	}
	slices.SortFunc(all, func(a, b *simulated) int { return cmp.Compare(a.landed, b.landed) })
	free := make([]pcommon.Timestamp, l.slots)
	for _, s := range all {
		slot := slices.Index(free, slices.Min(free))
		scheduled, tokens := max(s.landed, free[slot]), l.tokens/2+random.IntN(l.tokens)
		s.End, s.OutputTokens = phase.After(scheduled, time.Duration(tokens-1)*step), phase.CountOf(int64(tokens))
		s.queue, free[slot] = phase.Between(s.landed, scheduled), s.End
		s.Add(phase.QueueOrTransfer, phase.Estimated, s.Start, scheduled)
		s.Add(phase.Decode, phase.Derived, scheduled, s.End)
	}
	return all
}

func pageOf(all []*simulated) *history.Page {
	page, bounds := new(history.Page), []float64{0.025, 0.05, 0.075, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 5}
	for at, next := epoch, 0; next < len(all); at = phase.After(at, 2*time.Second) {
		h := &history.Histogram{Bounds: bounds, Within: make([]float64, len(bounds))}
		for next = 0; next < len(all) && all[next].landed <= at; next++ {
			h.Count, h.Seconds = h.Count+1, h.Seconds+all[next].transfer.Seconds()
			for i, _ := slices.BinarySearch(bounds, all[next].transfer.Seconds()); i < len(bounds); i++ {
				h.Within[i]++
			}
		}
		page.Add(history.Reading{At: at, Transfers: h, TokensTransferred: 1000 * h.Count}, math.MaxInt)
	}
	return page
}

// judge gives the shares of the legs with a long wait that mislead, and that are split.
func (l load) judge(seed uint64, withPage bool) (misled, split float64) {
	random := rand.New(rand.NewPCG(seed, 0))
	all, server := l.simulate(random), new(Server)
	if withPage {
		server.SetPage(pageOf(all))
	}
	all = slices.DeleteFunc(all, func(*simulated) bool { return l.sampled > 0 && random.Float64() > l.sampled })
	open := make([]*Leg, len(all))
	for i, s := range all {
		run, _ := history.RunOf(spanio.Key{}, &s.Request)
		open[i] = new(Pairs).Consider(server, false, &run, &s.Request)
		server.Add(run, math.MaxInt/2)
	}
	long := 0.0
	for i, s := range all {
		open[i].Resolve(&s.Request, true)
		if s.queue+s.transfer <= phase.ShortWait {
			continue
		}
		totals := phase.Totals(s.Phases)
		tooLong := func(kind phase.Kind, actual time.Duration) bool {
			return totals[kind].Duration > max(phase.ShortWait, actual*5/2)
		}
		long++
		if tooLong(phase.KVTransfer, s.transfer) || tooLong(phase.DecodeQueue, s.queue) {
			misled++
		}
		if totals[phase.KVTransfer].Present {
			split++
		}
	}
	return misled / long, split / long
}

func TestLongWaitsMisleadAtNoLoad(t *testing.T) {
	const slow = 800 * time.Millisecond
	cases := map[string]struct {
		load
		// The least shares that are split, from spans alone and with the page.
		bySpans, byPage float64
	}{
		"full":               {load{rate: 9, slots: 8, tokens: 80, transfer: fast}, 0.7, 0.6},
		"full, 64 slots":     {load{rate: 20, slots: 64, tokens: 300, transfer: fast}, 0.7, 0.6},
		"full and sampled":   {load{rate: 9, slots: 8, tokens: 80, transfer: fast, sampled: 0.1}, 0, 0.6},
		"some slow":          {load{rate: 10, slots: 256, tokens: 100, transfer: fast, slowOneIn: 4}, 0, 0},
		"slow, and sampled":  {load{rate: 20, slots: 256, tokens: 100, transfer: slow, sampled: 0.1}, 0, 0.95},
		"slow, long answers": {load{rate: 30, slots: 1024, tokens: 1000, transfer: slow}, 0, 0.95},
	}
	for _, rate := range []float64{1, 10, 20, 30, 100} {
		c := cases["slow, long answers"]
		c.rate, c.tokens = rate, 100
		cases[fmt.Sprint("slow at ", rate)] = c
	}
	for name, c := range cases {
		for seed := range uint64(3) {
			for withPage, least := range map[bool]float64{false: c.bySpans, true: c.byPage} {
				misled, split := c.judge(seed, withPage)
				assert.LessOrEqual(t, misled, 0.02, "%s, seed %d, page %v", name, seed, withPage)
				assert.GreaterOrEqual(t, split, least, "%s, seed %d, page %v", name, seed, withPage)
			}
		}
	}
}

// A unified server with a warm prefix cache has level prefills too.
func TestPrefixCacheHitsAreNoEvidenceOfAFetch(t *testing.T) {
	runs := make(history.Runs, 40)
	for i := range runs {
		r := &runs[i]
		r.Queued, r.Input, r.Output = epoch, int32(3000+100*i), 11
		r.Scheduled = phase.After(r.Queued, fast)
		r.FirstToken = phase.After(r.Scheduled, step)
		r.Finished = phase.After(r.FirstToken, 10*step)
	}
	assert.Equal(t, history.Fetched, judgePrefills(runs))
	runs[39].Queued = runs[39].Scheduled
	assert.Equal(t, history.Undecided, judgePrefills(runs))
}

func TestPrefillLegsThatMeetNoPartnerStayWithinTheirRoom(t *testing.T) {
	pairs, server := NewPairs(1024), new(Server)
	var r phase.Request
	for i := range 100_000 {
		r = phase.Request{ID: strconv.Itoa(i), InputTokens: phase.CountOf(5)}
		pairs.offer(server, phase.Link{}, &r)
	}
	kept := 0
	for i := range pairs.shards {
		kept += len(pairs.shards[i].newer) + len(pairs.shards[i].older)
	}
	assert.LessOrEqual(t, kept, 1024)
	assert.True(t, (&Leg{pairs: pairs, server: new(Server)}).findPartner(&r))
}
