package meter

import (
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/series"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// maxRecalled covers the processor's usual wait at 10,000 requests a second.
const maxRecalled = 100_000

// recalled is what a request's late phases and causes need to know of its span.
type recalled struct {
	// start is zero until the request span has come.
	start                  pcommon.Timestamp
	dimensions             series.Dimensions
	judgedTTFT, judgedTPOT bool
}

// recall holds the latest requests. Only dimensions and objectives need it.
type recall struct {
	requests *simplelru.LRU[spanio.Key, *recalled]
}

func newRecall() *recall {
	requests, _ := simplelru.NewLRU[spanio.Key, *recalled](maxRecalled, nil) // The size is positive.
	return &recall{requests}
}

// of finds the request that an item belongs to. The dimensions are the item's
// own until the request span has come.
func (c *recall) of(it *item, dimensions series.Dimensions) *recalled {
	r, ok := c.requests.Peek(it.request)
	// A replay may use the same ids at another time.
	if !ok || it.kind == requestSpan && r.start != 0 {
		r = new(recalled)
		c.requests.Add(it.request, r)
	}
	if r.start == 0 {
		r.dimensions = dimensions
	}
	if it.kind == requestSpan {
		r.start = it.start
	}
	return r
}
