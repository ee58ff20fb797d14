package history

import (
	"context"
	"math"
	"slices"
	"sort"
	"sync"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// Reading is the few numbers of a metrics page that serve as evidence. One that
// the page lacks is NaN, so that every comparison with it is false.
type Reading struct {
	At pcommon.Timestamp
	// Schedulers is how many queues the page shows; 0 if it does not tell.
	Schedulers int

	Running, Waiting, KVCacheUtilization float64
	// These count up from the server's start.
	Preemptions, FirstTokens, Finished           float64
	TokensInput, TokensOutput, TokensTransferred float64
	// Transfers is nil if the page does not time KV transfers.
	Transfers *Histogram
}

// Histogram is a histogram of seconds, from the server's start.
type Histogram struct {
	Count, Seconds float64
	// Within counts the observations up to each of Bounds.
	Bounds, Within []float64
}

// AddBuckets adds the buckets of one more series. Those with other bounds than
// the first are left out, which can only make the observations seem longer.
func (h *Histogram) AddBuckets(bounds, within []float64) {
	if h.Bounds == nil {
		h.Bounds, h.Within = bounds, within
	} else if slices.Equal(h.Bounds, bounds) {
		for i, n := range within {
			h.Within[i] += n
		}
	}
}

// NewReading takes its numbers from value, which adds a metric up over its
// series and gives a histogram's count.
func NewReading(at pcommon.Timestamp, value func(*metric.Def) (float64, bool)) Reading {
	of := func(def *metric.Def) float64 {
		if v, ok := value(def); ok {
			return v
		}
		return math.NaN()
	}
	return Reading{
		At: at, Running: of(metric.RequestsRunning), Waiting: of(metric.RequestsWaiting), KVCacheUtilization: of(metric.KVCacheUtilization),
		Preemptions: of(metric.Preemptions), FirstTokens: of(metric.TimeToFirstToken), Finished: of(metric.RequestsFinished),
		TokensInput: of(metric.TokensInput), TokensOutput: of(metric.TokensOutput), TokensTransferred: of(metric.TokensTransferred),
	}
}

// LiveReadings is how many readings a collector keeps of a page: about four minutes.
const LiveReadings = 256

// Page holds the readings of one server's page. It is safe for concurrent use,
// and its zero value is ready.
type Page struct {
	mu       sync.RWMutex
	readings Readings
}

// Add takes a reading, and keeps at most the last limit.
func (p *Page) Add(r Reading, limit int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.readings) >= limit {
		p.readings = append(Readings(nil), p.readings[len(p.readings)-limit*7/8:]...)
	}
	if i := p.readings.From(r.At); i == len(p.readings) || p.readings[i].At != r.At {
		p.readings = slices.Insert(p.readings, i, r)
	}
}

// Read passes the readings to use, which must not keep them. A nil page has none.
func (p *Page) Read(use func(Readings)) {
	if p == nil {
		use(nil)
		return
	}
	p.mu.RLock()
	defer p.mu.RUnlock()
	use(p.readings)
}

// Readings are in the order of their times.
type Readings []Reading

// From is the index of the first reading at or after a time.
func (rs Readings) From(at pcommon.Timestamp) int {
	return sort.Search(len(rs), func(i int) bool { return rs[i].At >= at })
}

// Covering is the readings from the last before an interval to the first after
// it. It is empty if either is missing, or if the server restarted in between.
func (rs Readings) Covering(i phase.Interval) Readings {
	first, last := rs.From(i.Start+1)-1, rs.From(i.End)
	if first < 0 || last >= len(rs) || first >= last {
		return nil
	}
	for i := first; i < last; i++ {
		if rs[i+1].TokensInput < rs[i].TokensInput {
			return nil
		}
	}
	return rs[first : last+1]
}

// Pages gives the page of each server that has spans in a batch.
type Pages map[instance.ID]*Page

type pagesKey struct{}

// WithPages sends pages along with a batch, from the receiver to the processor.
func WithPages(ctx context.Context, pages Pages) context.Context {
	if len(pages) == 0 {
		return ctx
	}
	return context.WithValue(ctx, pagesKey{}, pages)
}

// PagesIn is empty unless the batch came straight from the inference receiver.
func PagesIn(ctx context.Context) Pages {
	pages, _ := ctx.Value(pagesKey{}).(Pages)
	return pages
}
