// Package history remembers what one server was doing: the requests that it
// served, and what its metrics page said meanwhile.
package history

import (
	"cmp"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// History is the recent past of one scheduler. It is safe for concurrent use,
// and its zero value is ready.
type History struct {
	page atomic.Pointer[Page]

	mu sync.Mutex
	// runs are in order up to sorted. Sorting the rest waits for a reader.
	runs     []Run
	sorted   int
	arrivals uint64
}

// Page is nil if the server's page is not being read.
func (h *History) Page() *Page { return h.page.Load() }

// SetPage says where the readings of the server's page are.
func (h *History) SetPage(p *Page) { h.page.Store(p) }

// Add remembers a run, and forgets all but about the last limit. They go in the
// order that they came, so that a span with a wrong clock displaces no other.
func (h *History) Add(run Run, limit int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.runs)-limit >= limit/4 {
		old := func(r Run) bool { return h.arrivals-r.arrival >= uint64(limit) }
		sorted := 0
		for i := range h.sorted {
			if !old(h.runs[i]) {
				sorted++
			}
		}
		h.runs, h.sorted = slices.DeleteFunc(h.runs, old), sorted
	}
	h.arrivals++
	run.arrival = h.arrivals
	h.runs = append(h.runs, run)
}

// Read passes the runs to use, which must not keep them. Of a run that was
// added twice, the first counts. The version changes when a run is added.
func (h *History) Read(use func(runs Runs, version uint64)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.sorted < len(h.runs) {
		earliest := slices.MinFunc(h.runs[h.sorted:], inOrder).Finished
		from := Runs(h.runs[:h.sorted]).From(earliest)
		slices.SortFunc(h.runs[from:], inOrder)
		distinct := slices.CompactFunc(h.runs[from:], func(a, b Run) bool { return a.Finished == b.Finished && a.Key == b.Key })
		h.runs = h.runs[:from+len(distinct)]
		h.sorted = len(h.runs)
	}
	use(h.runs, h.arrivals)
}

func inOrder(a, b Run) int {
	if a.Finished != b.Finished {
		return cmp.Compare(a.Finished, b.Finished)
	}
	return cmp.Or(slices.Compare(a.Key.Span[:], b.Key.Span[:]), slices.Compare(a.Key.Trace[:], b.Key.Trace[:]), cmp.Compare(a.arrival, b.arrival))
}

// Runs are in the order that they finished.
type Runs []Run

// Sort puts runs that were gathered elsewhere in order.
func (rs Runs) Sort() { slices.SortFunc(rs, inOrder) }

// From is the index of the first run that finished at or after a time.
func (rs Runs) From(at pcommon.Timestamp) int {
	return sort.Search(len(rs), func(i int) bool { return rs[i].Finished >= at })
}

// Find returns the remembered copy of a run, or nil.
func (rs Runs) Find(run *Run) *Run {
	for i := rs.From(run.Finished); i < len(rs) && rs[i].Finished == run.Finished; i++ {
		if rs[i].Key == run.Key {
			return &rs[i]
		}
	}
	return nil
}

// Around is up to n runs that finished about a time.
func (rs Runs) Around(at pcommon.Timestamp, n int) Runs {
	from := max(0, min(rs.From(at)-n/2, len(rs)-n))
	return rs[from:min(from+n, len(rs))]
}
