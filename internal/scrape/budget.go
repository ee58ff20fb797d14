package scrape

import "sync"

const (
	// ownWeight is what each page may weigh whatever the others do. It is several
	// times the heaviest page of an engine.
	ownWeight = 2000
	// bigPage is the size in bytes from which pages take turns.
	bigPage = 1 << 20
	// bigReads is how many of those are in memory at once.
	bigReads = 4
)

// budget bounds the weight of all pages together beyond their own. The limits of
// one page do not: ten pages within them take the memory that traces need.
type budget struct {
	mu          sync.Mutex
	used, limit int
}

// claim is one page's share of a budget.
type claim struct {
	*budget
	held int
}

// resize reports whether the page may have a weight. What our metrics are made
// from is essential, and may overdraw the budget by as much again, so that no
// page's other series can crowd it out.
func (c *claim) resize(weight int, essential bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	want, limit := max(weight-ownWeight, 0), c.limit
	if essential {
		limit *= 2
	}
	// One page is held only to its own limits.
	if others := c.used - c.held; want > c.held && others > 0 && others+want > limit {
		return false
	}
	c.used, c.held = c.used-c.held+want, want
	return true
}
