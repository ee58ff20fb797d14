package compare

import (
	"cmp"
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/model/phase"
)

var trials = flag.Int("trials", 5, "how many pairs of runs to simulate for each case")

// server is a simulated one that batches continuously, with its traffic.
type server struct {
	slots          int
	slowdown       float64
	seconds, rate  float64
	prompt, answer float64
	// episode is the mean length of the spells in which the rate is doubled or not,
	// and of those in which steps are 30% slower or not; 0 for none.
	episode float64
}

var usual = server{slots: 8, slowdown: 1, seconds: 80, rate: 3, prompt: 150, answer: 50}

// spells gives a state that flips at random, for times that only grow.
func spells(random *rand.Rand, mean float64) func(float64) float64 {
	state, until := float64(random.IntN(2)), 0.0
	return func(t float64) float64 {
		if mean == 0 {
			return 0
		}
		for t >= until {
			state, until = 1-state, until+mean*random.ExpFloat64()
		}
		return state
	}
}

func (s server) run(seed uint64) Side {
	random := rand.New(rand.NewPCG(seed, 0))
	length := func(mean float64) float64 { return max(2, math.Round(mean*math.Exp(0.5*random.NormFloat64()-0.125))) }
	busy, slow := spells(random, s.episode), spells(random, s.episode)
	var runs []run
	for t := 0.0; t < s.seconds; t += random.ExpFloat64() / (s.rate * (1 + busy(t))) {
		runs = append(runs, run{start: t, prompt: length(s.prompt), answer: length(s.answer)})
	}
	scheduled, made := make([]float64, len(runs)), make([]float64, len(runs))
	var batch []int
	for next, now := 0, 0.0; next < len(runs) || len(batch) > 0; {
		if len(batch) == 0 {
			now = max(now, runs[next].start)
		}
		tokens := float64(len(batch))
		for ; next < len(runs) && runs[next].start <= now && len(batch) < s.slots; next++ {
			batch, scheduled[next], tokens = append(batch, next), now, tokens+runs[next].prompt
		}
		now += (0.012 + 0.00012*tokens + 0.0004*float64(len(batch))) * s.slowdown * (1 + 0.3*slow(now)) * (0.92 + 0.16*random.Float64())
		batch = slices.DeleteFunc(batch, func(i int) bool {
			made[i]++
			runs[i].first, runs[i].end = cmp.Or(runs[i].first, now), now
			return made[i] == runs[i].answer
		})
	}
	var side Side
	for i, l := range loadsOf(runs) {
		r := runs[i]
		sample := Sample{kind: kind{engine: "vllm"}, start: r.start, end: r.end, prompt: r.prompt, answer: r.answer, load: l}
		for m := range sample.values {
			sample.values[m] = float32(math.NaN())
		}
		for m, value := range map[measure]float64{
			measure(phase.Queue): scheduled[i] - r.start, measure(phase.Prefill): r.first - scheduled[i], measure(phase.Decode): r.end - r.first,
			ttft: r.first - r.start, tpot: (r.end - r.first) / (r.answer - 1), total: r.end - r.start,
		} {
			sample.values[m] = float32(value)
		}
		side.Samples = append(side.Samples, sample)
	}
	slices.SortFunc(side.Samples, func(a, b Sample) int { return cmp.Compare(a.end, b.end) })
	return side
}

func (s server) with(change func(*server)) server {
	change(&s)
	return s
}

func TestSimulatedFalseAlarms(t *testing.T) {
	episodic := usual.with(func(s *server) { s.episode = 5 })
	lasting := usual.with(func(s *server) { s.episode = 15 })
	full := usual.with(func(s *server) { s.rate = 7 })
	for name, pair := range map[string][2]server{
		"one server":           {usual, usual},
		"nearly full":          {full, full},
		"episodes of 5 s":      {episodic, episodic},
		"episodes of 15 s":     {lasting, lasting},
		"lengths up by 60%":    {usual, usual.with(func(s *server) { s.prompt, s.answer = 240, 80 })},
		"prompts up threefold": {usual, usual.with(func(s *server) { s.prompt = 450 })},
		"twice the rate":       {usual, usual.with(func(s *server) { s.rate = 6 })},
	} {
		t.Run(name, func(t *testing.T) {
			var alarms, untold int
			for i := range uint64(*trials) {
				report := Compare(pair[0].run(2*i), pair[1].run(2*i+1))
				if slices.ContainsFunc(report.Groups[0].Measures, func(r Row) bool { return r.Verdict == Slower || r.Verdict == Faster }) {
					alarms++
				}
				if rowOf(t, report, "tpot").Verdict == CannotTell {
					untold++
				}
			}
			t.Logf("%d false alarms in %d; TPOT not told in %d", alarms, *trials, untold)
			assert.LessOrEqual(t, alarms, max(1, *trials/20))
			assert.LessOrEqual(t, untold, *trials/10)
		})
	}
}

func TestSimulatedSlowdown(t *testing.T) {
	for name, after := range map[string]server{
		"alone":                usual.with(func(s *server) { s.slowdown = 1.3 }),
		"with shorter prompts": usual.with(func(s *server) { s.slowdown, s.prompt, s.answer = 1.3, 100, 35 }),
	} {
		low, high := math.Inf(1), 0.0
		for i := range uint64(*trials) {
			report := Compare(usual.run(2*i), after.run(2*i+1))
			require.ErrorContains(t, report.Gate(0.1), "tpot +", name)
			change := rowOf(t, report, "tpot").Change.Value
			low, high = min(low, change), max(high, change)
		}
		t.Logf("%s: TPOT grew by %.1f%% to %.1f%%", name, 100*low, 100*high)
		assert.True(t, low > 0.25 && high < 0.35, name)
	}
}

func TestFewerSlotsAreNotPutDownToLoad(t *testing.T) {
	before := usual.with(func(s *server) { s.seconds = 300 })
	report := Compare(before.run(1), before.with(func(s *server) { s.slots = 3 }).run(2))
	assert.Equal(t, Slower, rowOf(t, report, "queue").Verdict, report.Text())
	assert.Equal(t, NoChange, rowOf(t, report, "tpot").Verdict, report.Text())
}

func TestWithNoLoadInCommonTheTrafficDecides(t *testing.T) {
	fuller := func(s server) Row {
		after := s.run(2)
		for i := range after.Samples {
			after.Samples[i].load.beside += 50
		}
		return rowOf(t, Compare(usual.run(1), after), "tpot")
	}
	slower := fuller(usual.with(func(s *server) { s.slowdown = 1.3 }))
	assert.Equal(t, Slower, slower.Verdict)
	assert.False(t, slower.LikeLoad)
	assert.Contains(t, fuller(usual.with(func(s *server) { s.rate = 8 })).Reason, "heavier")
}

func TestWhatCannotBeTold(t *testing.T) {
	for reason, after := range map[string]server{
		"like prompt and answer lengths": usual.with(func(s *server) { s.prompt, s.rate = 4000, 1 }),
		"needs 20 successful requests":   usual.with(func(s *server) { s.seconds = 3 }),
		"a single episode":               usual.with(func(s *server) { s.seconds, s.rate, s.slots = 0.1, 500, 100 }),
	} {
		report := Compare(usual.run(1), after.run(2))
		for _, row := range report.Groups[0].Measures {
			assert.Equal(t, CannotTell, row.Verdict)
			assert.Contains(t, row.Reason, reason)
		}
		assert.Contains(t, report.Text(), reason)
		assert.ErrorContains(t, report.Gate(0.1), "cannot tell")
	}
}

// A benchmark's requests are often all of one length.
func TestFixedLengths(t *testing.T) {
	fixed := func(seed uint64, prompt float64) Side {
		side := usual.run(seed)
		for i := range side.Samples {
			side.Samples[i].prompt, side.Samples[i].answer = prompt, 50
		}
		return side
	}
	assert.Equal(t, NoChange, rowOf(t, Compare(fixed(1, 512), fixed(2, 514)), "tpot").Verdict)
	assert.Equal(t, CannotTell, rowOf(t, Compare(fixed(1, 512), fixed(2, 600)), "tpot").Verdict)
	assert.Equal(t, CannotTell, rowOf(t, Compare(fixed(1, 512), fixed(2, 4096)), "tpot").Verdict)
}

func TestSurvivorsDoNotPassTheGate(t *testing.T) {
	after := usual.run(2)
	for i := range after.Samples {
		after.Samples[i].failed = i%3 == 0
	}
	report := Compare(usual.run(1), after)
	assert.Contains(t, report.Text(), "More requests failed after")
	assert.ErrorContains(t, report.Gate(0.1), "cannot tell")
}

func TestModelsAreComparedApart(t *testing.T) {
	named := func(model string, s server, seed uint64) []Sample {
		samples := s.run(seed).Samples
		for i := range samples {
			samples[i].kind.model = model
		}
		return samples
	}
	slow := usual.with(func(s *server) { s.slowdown, s.seconds = 1.3, 160 })
	before, after := slices.Concat(named("small", usual, 1), named("large", slow, 2)[:60]), slices.Concat(named("small", usual, 3), named("large", slow, 4), named("new", usual, 5)[:30])
	report := Compare(Side{Samples: before}, Side{Samples: after})
	require.Len(t, report.Groups, 3)
	require.NoError(t, report.Gate(0.1), report.Text())

	report = Compare(Side{Samples: named("small", usual, 1)}, Side{Samples: named("large", slow, 2)})
	assert.ErrorContains(t, report.Gate(0.1), "vllm small -> vllm large")
}

func BenchmarkCompare(b *testing.B) {
	long := usual.with(func(s *server) { s.seconds = 33_000 })
	before, after := long.run(1), long.run(2)
	for b.Loop() {
		Compare(before, after)
	}
}
