package engine

import (
	"encoding/binary"
	"reflect"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/base/lru"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// Shards is the number of parts that the memory is in, each under a lock of its own.
const Shards = 16

// ShardOf is the shard that holds the notes on a trace. It goes by trace, since
// the first spans of a request can come before their server is known.
func ShardOf(trace pcommon.TraceID) int {
	mixed := (binary.BigEndian.Uint64(trace[:8]) ^ binary.BigEndian.Uint64(trace[8:])) * 0x9e3779b97f4a7c15
	return int(mixed >> 32 % Shards)
}

// Memory is what readers keep from one batch to the next. Its two budgets keep
// finished requests from pushing out one that is still running.
type Memory struct {
	// Working holds what running requests need. Losing an entry loses phases.
	Working []*lru.Budget
	// Recent holds what only a retry or a straggler would ask for.
	Recent []*lru.Budget
	// Settled holds the outcome of each request that was pending.
	Settled *Notes[phase.Request]

	// saved are the tables that running requests need, by a name that outlasts the process.
	saved map[string]savedNotes
}

// NewMemory makes a memory from its two budgets, each in Shards parts.
func NewMemory(working, recent []*lru.Budget) *Memory {
	return &Memory{Working: working, Recent: recent, Settled: newNotes[phase.Request](recent, ""), saved: map[string]savedNotes{}}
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
type Notes[V any] struct {
	shards [Shards]*lru.Table[spanio.Key, V]
}

// NewNotes makes a table for what running requests need. It is saved across
// a restart, under the names of the engine and of V, which gob must be able to encode.
func NewNotes[V any](m *Memory, engine string) *Notes[V] {
	n := newNotes[V](m.Working, engine)
	m.saved[engine+" "+reflect.TypeFor[V]().String()] = n
	return n
}

// NewRecentNotes makes a table for what only a retry or a straggler would ask for.
func NewRecentNotes[V any](m *Memory, engine string) *Notes[V] { return newNotes[V](m.Recent, engine) }

// NewStragglerNotes makes a recent table that is saved too, since its stragglers
// may be of a running request.
func NewStragglerNotes[V any](m *Memory, engine string) *Notes[V] {
	n := NewRecentNotes[V](m, engine)
	m.saved[engine+" recent "+reflect.TypeFor[V]().String()] = n
	return n
}

func newNotes[V any](budgets []*lru.Budget, engine string) *Notes[V] {
	n := new(Notes[V])
	for i := range n.shards {
		n.shards[i] = lru.NewTable[spanio.Key, V](budgets[i], engine)
	}
	return n
}

// Get returns the note on a span, or nil.
func (n *Notes[V]) Get(key spanio.Key) *V { return n.shards[ShardOf(key.Trace)].Get(key) }

// Edit returns the note on a span, a zero one if it is new, and makes it the youngest.
func (n *Notes[V]) Edit(key spanio.Key) *V { return n.shards[ShardOf(key.Trace)].Edit(key) }

// Delete removes the note on a span, if there is one.
func (n *Notes[V]) Delete(key spanio.Key) { n.shards[ShardOf(key.Trace)].Delete(key) }
