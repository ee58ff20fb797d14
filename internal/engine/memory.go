package engine

import (
	"sync"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/base/lru"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// Memory is what readers keep from one batch to the next. Its two budgets keep
// finished requests from pushing out one that is still running.
type Memory struct {
	sync.Mutex
	// Working holds what running requests need. Losing an entry loses phases.
	Working *lru.Budget
	// Recent holds what only a retry or a straggler would ask for.
	Recent *lru.Budget
	// Settled holds the outcome of each request that was pending.
	Settled *lru.Table[spanio.Key, phase.Request]
}

// NewMemory makes a memory from its two budgets.
func NewMemory(working, recent *lru.Budget) *Memory {
	return &Memory{Working: working, Recent: recent, Settled: lru.NewTable[spanio.Key, phase.Request](recent, "")}
}

// IsSettled reports whether a request, during which something happened at the
// given time, already has its phases. The time tells a straggler from a replay
// that reuses the ids.
func (m *Memory) IsSettled(request spanio.Key, at pcommon.Timestamp) bool {
	r := m.Settled.Get(request)
	return r != nil && r.Start <= at && at <= r.End
}

// Notes is a table of what a reader remembers of spans. A reader may touch only
// the keys of the trace that it was called for.
type Notes[V any] = lru.Table[spanio.Key, V]

// NewNotes makes a table for what running requests need.
func NewNotes[V any](m *Memory, engine string) *Notes[V] {
	return lru.NewTable[spanio.Key, V](m.Working, engine)
}

// NewRecentNotes makes a table for what only a retry or a straggler would ask for.
func NewRecentNotes[V any](m *Memory, engine string) *Notes[V] {
	return lru.NewTable[spanio.Key, V](m.Recent, engine)
}
