package dynamo

import (
	"errors"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/attr"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/phase"
	"github.com/phasetree/phasetree/internal/spanwriter"
)

// Tally says what a batch of logs held.
type Tally struct {
	Requests, OtherEvents, NoRecords, Malformed int
	// Fault is what was wrong with the first malformed record.
	Fault error
	Skips [phase.NumReasons]int
}

// FromLogs makes a request of each request_end record among some logs.
func FromLogs(logs plog.Logs, backend Backend) (ptrace.Traces, Tally) {
	td := ptrace.NewTraces()
	var tally Tally
	for _, source := range logs.ResourceLogs().All() {
		var spans ptrace.SpanSlice
		before := tally.Requests
		model := engine.TextOf(source.Resource().Attributes(), attr.Model)
		for _, scope := range source.ScopeLogs().All() {
			for _, log := range scope.LogRecords().All() {
				record, err := Parse(TextOf(log))
				if !tally.count(err) {
					continue
				}
				if tally.Requests == before+1 {
					resource := td.ResourceSpans().AppendEmpty()
					source.Resource().CopyTo(resource.Resource())
					spans = NewScope(resource)
				}
				if record.model == "" {
					record.model = model
				}
				for reason, n := range record.Write(spans, backend).Skips {
					tally.Skips[reason] += int(n)
				}
			}
		}
	}
	return td, tally
}

// NewScope adds a scope for records' spans to a resource, and names its service if nothing has.
func NewScope(resource ptrace.ResourceSpans) ptrace.SpanSlice {
	if name, had := resource.Resource().Attributes().GetOrPutEmpty(attr.ServiceName); !had {
		name.SetStr(Name)
	}
	return spanwriter.NewScope(resource)
}

func (t *Tally) count(err error) (isRequest bool) {
	switch {
	case err == nil:
		t.Requests++
	case errors.Is(err, ErrOtherEvent):
		t.OtherEvents++
	case errors.Is(err, ErrNoRecord):
		t.NoRecords++
	default:
		if t.Malformed++; t.Fault == nil {
			t.Fault = err
		}
	}
	return err == nil
}
