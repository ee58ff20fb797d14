package assemble

import (
	"sync"
	"unique"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// origin is the resource that late phases go under, encoded. All requests with
// one resource share one copy, whatever its size.
type origin = unique.Handle[string]

// origins knows which have been weighed since the last Advance.
type origins struct{ weighed sync.Map }

// of also gives the weight of the copy, unless another request has just borne it.
func (o *origins) of(spans ptrace.ResourceSpans) (shared origin, weight int64) {
	td := ptrace.NewTraces()
	bare := td.ResourceSpans().AppendEmpty()
	bare.SetSchemaUrl(spans.SchemaUrl())
	spans.Resource().CopyTo(bare.Resource())
	encoded, _ := new(ptrace.ProtoMarshaler).MarshalTraces(td) // Encoding cannot fail.
	shared = unique.Make(string(encoded))
	if _, again := o.weighed.LoadOrStore(shared, struct{}{}); again {
		return shared, 0
	}
	return shared, weightOf(len(encoded))
}

// decodedOrigin is an origin that a resource can be compared with.
type decodedOrigin struct {
	origin
	spans ptrace.ResourceSpans
}

// originOn is origins.of for a batch from a server, which may be nil.
func (a *Assembler) originOn(s *server, spans ptrace.ResourceSpans) (shared origin, weight int64) {
	// Comparing attributes takes time quadratic in their number.
	attrs := spans.Resource().Attributes()
	if s == nil || attrs.Len() > 32 {
		return a.origins.of(spans)
	}
	if known := s.latest.Load(); known != nil && known.spans.SchemaUrl() == spans.SchemaUrl() && known.spans.Resource().Attributes().Equal(attrs) {
		return known.origin, 0
	}
	shared, weight = a.origins.of(spans)
	if weightOf(len(shared.Value())) <= 1 {
		s.latest.Store(&decodedOrigin{shared, appendOrigin(ptrace.NewTraces(), shared)})
	}
	return shared, weight
}

func (o *origins) forget() { o.weighed.Clear() }

// appendOrigin adds the resource to an export.
func appendOrigin(to ptrace.Traces, o origin) ptrace.ResourceSpans {
	resource := to.ResourceSpans().AppendEmpty()
	// A resource too deep to decode was refused with its request span.
	if td, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces([]byte(o.Value())); err == nil && td.ResourceSpans().Len() == 1 {
		td.ResourceSpans().At(0).MoveTo(resource)
	}
	return resource
}

// weightOf counts bytes in units of a usual waiting request.
func weightOf(bytes int) int64 { return int64(bytes / 1024) }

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
