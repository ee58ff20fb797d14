package legs

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/history"
)

const (
	// Slots were full if, of this many long waits around a leg's, at most one did not show it.
	minNeighbours, maxNeighbours = 5, 9
	// peakRuns is how many requests back and forth the highest level of running is sought.
	peakRuns = 1024
)

// slotEvidence is what one version of a history says of its long waits.
type slotEvidence struct {
	version uint64
	waits   []longWait // by the time that they ended
}

type longWait struct {
	scheduled pcommon.Timestamp
	// transfer is the usual one for its prompt.
	transfer time.Duration
	// tookOver says that it was scheduled as another finished, at the highest level of running.
	tookOver bool
}

// transferIfFull gives the usual transfer for a leg that demonstrably waited for
// a slot. A leg that waits for the link can follow a finish by chance, but its
// neighbours do not all, and not on a server that is as full as it ever gets.
func (s *Server) transferIfFull(run *history.Run) (transfer time.Duration, full bool) {
	several := false
	s.Page().Read(func(readings history.Readings) {
		several = len(readings) > 0 && readings[len(readings)-1].Schedulers > 1
	})
	if several {
		return 0, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Read(func(runs history.Runs, version uint64) {
		if s.slots.version != version {
			s.slots = slotEvidence{version, longWaits(runs)}
		}
	})
	waits := s.slots.waits
	i := sort.Search(len(waits), func(i int) bool { return waits[i].scheduled >= run.Scheduled })
	if i == len(waits) || waits[i].scheduled != run.Scheduled || !waits[i].tookOver {
		return 0, false
	}
	var near, against int
	reach := max(2*run.Wait(), 2*time.Second)
	from := max(0, min(i-maxNeighbours/2, len(waits)-maxNeighbours))
	for _, w := range waits[from:min(from+maxNeighbours, len(waits))] {
		if phase.Between(w.scheduled, run.Scheduled).Abs() > reach {
			continue
		}
		near++
		if !w.tookOver {
			against++
		}
	}
	return waits[i].transfer, near >= minNeighbours && against <= 1
}

// longWaits is empty if no wait was short, and so none shows the usual transfer.
func longWaits(runs history.Runs) (waits []longWait) {
	var shortWaits time.Duration
	var shortInputs int64
	starts := make([]pcommon.Timestamp, len(runs))
	for i := range runs {
		run := &runs[i]
		starts[i] = run.Scheduled
		if run.Cache != history.Computed && run.Wait() <= phase.ShortWait {
			shortWaits, shortInputs = shortWaits+run.Wait(), shortInputs+int64(max(run.Input, 1))
		}
	}
	if shortInputs == 0 {
		return nil
	}
	slices.Sort(starts)
	started := func(by pcommon.Timestamp) int {
		return sort.Search(len(starts), func(i int) bool { return starts[i] > by })
	}
	// Each block of peakRuns has its highest level, which comes just before a finish.
	peaks := make([]int, len(runs)/peakRuns+3)
	for i := range runs {
		block := i/peakRuns + 1
		peaks[block] = max(peaks[block], started(phase.After(runs[i].Finished, -overlap(&runs[i])))-i)
	}

	for i := range runs {
		run := &runs[i]
		if run.Cache == history.Computed || run.Wait() <= phase.ShortWait {
			continue
		}
		w := longWait{scheduled: run.Scheduled, transfer: time.Duration(float64(shortWaits) * float64(max(run.Input, 1)) / float64(shortInputs))}
		// A freed slot stays empty while the next leg pulls its cache.
		step := max(run.Step(), run.Prefill()/2)
		reach := w.transfer*3/2 + 2*step
		before, after := runs.From(phase.After(run.Scheduled, -reach)), runs.From(phase.After(run.Scheduled, overlap(run)))
		block := before/peakRuns + 1
		full := func(at pcommon.Timestamp) bool {
			return started(at)-runs.From(phase.After(at, -reach)) >= slices.Max(peaks[block-1:block+2])
		}
		w.tookOver = run.Wait() > reach && after > before && full(run.Scheduled) && full(phase.After(run.Scheduled, -run.Wait()/2))
		waits = append(waits, w)
	}
	slices.SortFunc(waits, func(a, b longWait) int { return cmp.Compare(a.scheduled, b.scheduled) })
	return waits
}

// overlap is for how long a request and the next in its slot can both seem to
// run: a scheduler works a step ahead, and we place each request by itself.
func overlap(run *history.Run) time.Duration { return run.Step() + 10*time.Millisecond }
