package fetch

import (
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

// A request's neighbours may have started long before it. With those that
// follow it, they also show what is usual for its server.
const (
	neighboursBefore = 5 * time.Minute
	neighboursAfter  = time.Minute
)

// neighbourhood says where to look for the requests that shared a server with
// those of a trace. It has no filters if the trace has no request.
func neighbourhood(trace ptrace.Traces, engines all.Options) (filters []filter, from, to time.Time) {
	note := func(td ptrace.Traces) error {
		for _, resource := range td.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					if spanio.TextOf(span.Attributes(), attr.Engine) == "" {
						continue
					}
					if f := filterOf(resource); !slices.Contains(filters, f) {
						filters = append(filters, f)
					}
					if start := span.StartTimestamp().AsTime(); from.IsZero() || start.Before(from) {
						from = start
					}
					if end := span.EndTimestamp().AsTime(); end.After(to) {
						to = end
					}
				}
			}
		}
		return nil
	}
	// The assembler tells the servers' spans from their callers', and marks them.
	marked := ptrace.NewTraces()
	trace.CopyTo(marked)
	assembler := assemble.New(assemble.Settings{Wait: time.Minute, Recorded: true, Engines: engines}, assemble.DefaultLimits, time.Now())
	batch := assembler.NewBatch()
	batch.Add(marked)
	batch.Done(true)
	assembler.Flush()
	_, _ = note(marked), assembler.Deliver(note) // The only errors are note's.
	return filters, from.Add(-neighboursBefore), to.Add(neighboursAfter)
}

// filterOf picks a server's traces, or those of its whole service if it has no identity.
func filterOf(resource ptrace.ResourceSpans) filter {
	attrs := resource.Resource().Attributes()
	f := filter{service: spanio.TextOf(attrs, attr.ServiceName)}
	if id := instance.Of(attrs); id.Known() {
		// The assembler may have added the first of these, which the backend then lacks.
		for _, key := range []string{attr.Instance, attr.PodName, attr.ServiceInstanceID} {
			if value, ok := attrs.Get(key); ok && value.Str() == id.Name {
				f.key, f.value = key, id.Name
			}
		}
	}
	return f
}
