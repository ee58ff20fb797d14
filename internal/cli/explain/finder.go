package explain

import (
	"strings"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// finder picks the requests that go by an id. With no id it picks all.
type finder struct {
	id string
	// named holds the spans that have the id in an attribute of their engine's.
	named map[spanio.Key]bool
}

func newFinder(id string) finder { return finder{strings.TrimSpace(id), map[spanio.Key]bool{}} }

// note must see each batch before its requests are offered to picks.
func (f finder) note(td ptrace.Traces) {
	if f.id == "" {
		return
	}
	for _, e := range all.All {
		for _, key := range e.ClientIDs.Attributes {
			for span := range spanio.All(td) {
				if spanio.TextOf(span.Attributes(), key) == f.id {
					f.named[spanio.KeyOf(span)] = true
				}
			}
		}
	}
}

func (f finder) picks(r *spanio.Request) bool {
	if f.id == "" || f.id == r.ID || f.id == r.ReplyID || f.named[r.Key] ||
		strings.EqualFold(f.id, r.Key.Trace.String()) || strings.EqualFold(f.id, r.Key.Span.String()) {
		return true
	}
	e := all.ByName(r.Engine)
	return e != nil && e.ClientIDs.Match != nil && r.ID != "" && e.ClientIDs.Match(r.ID, f.id)
}
