package history

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

func TestHistoryIsSortedDistinctAndCappedWhateverTheClock(t *testing.T) {
	const limit = 100
	random, h := rand.New(rand.NewPCG(1, 1)), new(History)
	for i := range 2000 {
		// The clock steps back half way, and each run comes twice.
		run := Run{Finished: pcommon.Timestamp(i%1000*10 + random.IntN(50)), Key: spanio.Key{Span: pcommon.SpanID{byte(i), byte(i >> 8)}}}
		h.Add(run, limit)
		run.Cache = Fetched
		h.Add(run, limit)
		if random.IntN(7) > 0 {
			continue
		}
		h.Read(func(runs Runs, _ uint64) {
			assert.LessOrEqual(t, len(runs), limit*5/4+1)
			assert.True(t, slices.IsSortedFunc(runs, inOrder))
			assert.Len(t, slices.CompactFunc(slices.Clone(runs), func(a, b Run) bool { return a.Key == b.Key }), len(runs))
			assert.Equal(t, Computed, runs.Find(&run).Cache, "the first copy counts")
		})
	}
}

func TestReadingsCoverAnIntervalUnlessTheServerRestarted(t *testing.T) {
	page := new(Page)
	for _, r := range []Reading{{At: 30, TokensInput: 9}, {At: 10, TokensInput: 1}, {At: 20, TokensInput: 5}, {At: 20}, {At: 40}} {
		page.Add(r, 8)
	}
	page.Read(func(readings Readings) {
		for at, want := range map[phase.Interval]int{{Start: 12, End: 18}: 2, {Start: 10, End: 25}: 3, {Start: 5, End: 15}: 0, {Start: 25, End: 35}: 0, {Start: 41, End: 45}: 0} {
			assert.Len(t, readings.Covering(at), want, at)
		}
	})
	for at := range pcommon.Timestamp(100) {
		page.Add(Reading{At: 100 + at}, 8)
	}
	assert.LessOrEqual(t, len(page.readings), 8)
}
