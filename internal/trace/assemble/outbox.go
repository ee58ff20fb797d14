package assemble

import (
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/spanio"
)

// parcelSize keeps an export of late phases far below a backend's usual 4 MiB limit.
const parcelSize = 512

// post puts a settled request in the outbox. A full one loses its oldest.
func (a *Assembler) post(h *held) {
	if len(h.request.Phases) == 0 {
		a.countOutcomes(h)
		return
	}
	a.outbox.push(h, func(oldest *held) { a.readers[oldest.reader].stats.LateDropped.Add(1) })
	if len(a.outbox.items) >= parcelSize {
		select {
		case a.crowded <- struct{}{}:
		default:
		}
	}
}

// Crowded signals that the outbox should be emptied before the next Advance.
func (a *Assembler) Crowded() <-chan struct{} { return a.crowded }

// Deliver empties the outbox through send, and stops at the first error. After
// a passing error the phases stay for the next call. Calls must not overlap.
func (a *Assembler) Deliver(send func(ptrace.Traces) error) error {
	for {
		parcel := a.takeParcel()
		if len(parcel) == 0 {
			return nil
		}
		switch err := send(pack(parcel)); {
		case err == nil:
			a.countOutcomes(parcel...)
		case consumererror.IsPermanent(err):
			for _, h := range parcel {
				a.readers[h.reader].stats.LateDropped.Add(1)
			}
			return err
		default:
			a.returnParcel(parcel)
			return err
		}
	}
}

func (a *Assembler) takeParcel() []*held {
	a.memory.Lock()
	defer a.memory.Unlock()
	return a.outbox.take(parcelSize)
}

func (a *Assembler) returnParcel(parcel []*held) {
	a.memory.Lock()
	defer a.memory.Unlock()
	a.outbox.putBack(parcel)
}

// pack makes the spans afresh for each try, since a consumer may change them.
func pack(parcel []*held) ptrace.Traces {
	td := ptrace.NewTraces()
	scopes := map[*origin]ptrace.SpanSlice{}
	for _, h := range parcel {
		spans, ok := scopes[h.origin]
		if !ok {
			resource := td.ResourceSpans().AppendEmpty()
			h.origin.resource.CopyTo(resource.Resource())
			resource.SetSchemaUrl(h.origin.schemaURL)
			spans = spanio.NewScope(resource)
			scopes[h.origin] = spans
		}
		spanio.Phases(spans, h.parent, &h.request)
	}
	return td
}
