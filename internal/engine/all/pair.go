package all

import (
	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// PairOf is a hash of what the two legs of an engine's request have in common; zero if nothing.
func PairOf(engine string, span ptrace.Span) uint64 {
	e := ByName(engine)
	if e == nil || e.Spans == nil || e.Spans.PairOf == nil {
		return 0
	}
	if shared := e.Spans.PairOf(span); shared != "" {
		return xxhash.Sum64String(shared)
	}
	return 0
}
