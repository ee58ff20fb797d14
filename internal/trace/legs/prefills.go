package legs

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/history"
)

const (
	// A verdict on a server's prefills rests on minPrefills to maxPrefills
	// requests, and stands for those that finish within verdictLife of it.
	minPrefills, maxPrefills = 8, 64
	verdictLife              = 30 * time.Second
	// longPrompt cannot be computed within a leg's few steps on any GPU.
	longPrompt = 2048
	// Prefills are level if longer prompts take at most this much longer.
	levelGrowth = 1.15
)

// prefillEvidence is the latest verdict of byPrefills.
type prefillEvidence struct {
	cache   history.Cache
	at      pcommon.Timestamp
	version uint64
}

// byPrefills tells from a server's requests about a time whether it computes
// their prompts or fetches their caches.
func (s *Server) byPrefills(at pcommon.Timestamp) history.Cache {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := &s.prefills
	s.Read(func(runs history.Runs, version uint64) {
		if phase.Between(known.at, at).Abs() > verdictLife || known.cache == history.Undecided && known.version != version {
			*known = prefillEvidence{judgePrefills(runs.Around(at, maxPrefills)), at, version}
		}
	})
	return known.cache
}

// judgePrefills compares the longer half of the prompts with the shorter half.
// A prefill grows with its prompt; the one step of a leg does not.
func judgePrefills(runs history.Runs) history.Cache {
	var waited, instant []*history.Run
	for i := range runs {
		switch run := &runs[i]; {
		case run.Step() == 0 || run.Input == 0:
		case run.Wait() >= shortestFetch:
			waited = append(waited, run)
		case run.Prefill() <= 2*run.Step():
			instant = append(instant, run)
		}
	}
	if len(waited) < minPrefills {
		return history.Undecided
	}
	slices.SortFunc(waited, func(a, b *history.Run) int { return cmp.Compare(a.Input, b.Input) })
	short, long := waited[:len(waited)/2], waited[len(waited)/2:]
	shortInput, longInput := short[len(short)/2].Input, long[len(long)/2].Input

	steps := quantile(long, 0.5, func(r *history.Run) float64 { return float64(r.Prefill()) / float64(r.Step()) })
	prefill := func(r *history.Run) float64 { return float64(r.Prefill()) }
	// A leg takes one step or two, so either quantile alone can seem to grow.
	level := func(q float64) bool { return quantile(long, q, prefill) <= levelGrowth*quantile(short, q, prefill) }
	// A long prompt that was neither computed nor fetched was in the prefix cache.
	cacheHits := slices.ContainsFunc(instant, func(r *history.Run) bool { return r.Input >= longInput })
	switch {
	case steps > legSteps:
		return history.Computed
	case cacheHits:
		return history.Undecided
	case longInput >= longPrompt, float64(longInput) >= 1.3*float64(shortInput)+50 && (level(0.5) || level(0.1)):
		return history.Fetched
	default:
		return history.Undecided
	}
}

// looksLikeLeg reports whether a request's "prefill" is as short as a leg's, in
// the steps of its neighbours: its own are longer if others' prefills stalled it.
// Where nearly all of them are legs, a stalled step is likelier than a prefill.
func (s *Server) looksLikeLeg(run *history.Run) (is bool) {
	s.Read(func(runs history.Runs, _ uint64) {
		near := runs.Around(run.Finished, 16)
		steps := make([]time.Duration, 0, 16)
		for i := range near {
			if step := near[i].Step(); step > 0 {
				steps = append(steps, step)
			}
		}
		if len(steps) == 0 {
			return
		}
		slices.Sort(steps)
		step, others, computed := steps[len(steps)/8], 0, false
		for i := range near {
			computed = computed || near[i].Wait() < shortestFetch
			if near[i].Prefill() > legSteps*step {
				others++
			}
		}
		is = run.Prefill() <= legSteps*step || run.Prefill() <= stalledSteps*steps[len(steps)/2] && !computed && 3*others <= len(near)
	})
	return is
}

func quantile(runs []*history.Run, q float64, of func(*history.Run) float64) float64 {
	values := make([]float64, len(runs))
	for i, run := range runs {
		values[i] = of(run)
	}
	slices.Sort(values)
	return values[int(q*float64(len(values)))]
}
