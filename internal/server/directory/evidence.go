package directory

import (
	"sync/atomic"
	"time"

	"github.com/phasetree/phasetree/internal/server/history"
)

const (
	// activeFor is for how long after its last spans a server is still read for
	// evidence. Sampled spans can be far apart.
	activeFor = 2 * time.Minute
	// idleReadings are kept of a server that sends no spans, for its first ones.
	idleReadings = 8
)

// Evidence connects the reader of a server's page with those who take its spans.
type Evidence struct {
	page      *history.Page
	lastSpans atomic.Int64 // in Unix nanoseconds
	// lastPodSpans is when spans came that are of some engine in its pod.
	lastPodSpans atomic.Int64
	woken        chan struct{}
}

// NewEvidence has no readings, and no one wants any yet.
func NewEvidence() *Evidence {
	return &Evidence{page: new(history.Page), woken: make(chan struct{}, 1)}
}

// Wanted reports whether spans are coming, so that the page should be read often.
func (e *Evidence) Wanted(now time.Time) bool {
	return now.UnixNano()-e.lastSpans.Load() < int64(activeFor)
}

// Woken signals that spans have begun to come.
func (e *Evidence) Woken() <-chan struct{} { return e.woken }

// Add takes a reading of the page.
func (e *Evidence) Add(r history.Reading) {
	limit := idleReadings
	if e.Wanted(r.At.AsTime()) {
		limit = history.LiveReadings
	}
	e.page.Add(r, limit)
}

func (e *Evidence) sawSpans(now time.Time) {
	wanted := e.Wanted(now)
	e.lastSpans.Store(now.UnixNano())
	if !wanted {
		select {
		case e.woken <- struct{}{}:
		default:
		}
	}
}
