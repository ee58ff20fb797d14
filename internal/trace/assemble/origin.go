package assemble

import (
	"hash/maphash"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

const maxOrigins = 4096

// origin is the resource that late phases go under.
type origin struct {
	resource  pcommon.Resource
	schemaURL string
}

// origins lets the waiting requests of one server share one copy of its resource.
type origins struct {
	byHash map[uint64]*origin
}

var seed = maphash.MakeSeed()

// of also gives the weight of the copy, if it had to make one.
func (o *origins) of(spans ptrace.ResourceSpans) (shared *origin, weight int) {
	attrs := spans.Resource().Attributes()
	var hash uint64
	for _, value := range attrs.All() {
		hash = hash*31 + maphash.String(seed, value.Str()) + uint64(value.Int())
	}
	if known := o.byHash[hash]; known != nil && known.schemaURL == spans.SchemaUrl() && known.resource.Attributes().Equal(attrs) {
		return known, 0
	}
	if o.byHash == nil || len(o.byHash) >= maxOrigins {
		o.byHash = map[uint64]*origin{}
	}
	shared = &origin{resource: pcommon.NewResource(), schemaURL: spans.SchemaUrl()}
	spans.Resource().CopyTo(shared.resource)
	if weight = weightOf(sizeOf(&attrs) + len(shared.schemaURL)); weight < 16 {
		o.byHash[hash] = shared
	}
	return shared, weight
}

func (o *origins) forget() { clear(o.byHash) }

// weightOf counts bytes in units of a usual waiting request.
func weightOf(bytes int) int { return bytes / 512 }

// sizeOf is roughly the memory that attributes take.
func sizeOf(attrs *pcommon.Map) (bytes int) {
	if attrs == nil {
		return 0
	}
	for key, value := range attrs.All() {
		bytes += 64 + len(key) + len(value.AsString())
	}
	return bytes
}
