// Package assemble adds phase spans to batches of engines' spans. It owns no
// goroutine and reads no clock, so that the processor and the command-line tool
// can both drive it.
package assemble

import (
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/base/lru"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// Settings are the user's choices.
type Settings struct {
	// Wait is how long a request span may wait for the spans that time its phases.
	Wait           time.Duration
	DropDetail     bool
	KeepContent    bool
	CopyAttributes []string
	SkipEngines    []string
	Engines        all.Options
}

// Limits cap the state, in entries of a few hundred bytes each.
type Limits struct {
	Working int // notes on requests that are still running
	Recent  int // outcomes kept for a retry
	Waiting int // request spans that wait for others
	Outbox  int // requests whose late phases have yet to be accepted
}

// DefaultLimits keep a collector under 256 MiB.
var DefaultLimits = Limits{Working: 150_000, Recent: 50_000, Waiting: 30_000, Outbox: 30_000}

const (
	// workingAge is longer than any generation.
	workingAge = 2 * time.Hour
	// recentAge is as long as an OTLP exporter retries by default.
	recentAge = 5 * time.Minute
)

// Assembler is safe for concurrent use.
type Assembler struct {
	settings Settings
	readers  []reader // in the order of all.Traced
	batches  sync.Pool

	// The memory's lock also guards all below.
	memory *engine.Memory
	// refused lets a batch be retried as it is, with our marks on it.
	refused         *lru.Table[spanio.Key, struct{}]
	waiters         map[spanio.Key]*held // those in waiting that still wait
	waiting, outbox line
	crowded         chan struct{}
	origins         origins
}

// reader is an engine's reader with what it can do, looked up once.
type reader struct {
	engine.SpanReader
	parts   engine.PartReader
	redact  func(ptrace.Span)
	skipped bool
	stats   *Stats
}

// New makes an assembler whose clock stands at now.
func New(settings Settings, limits Limits, now time.Time) *Assembler {
	a := &Assembler{settings: settings, waiting: line{limit: limits.Waiting}, outbox: line{limit: limits.Outbox}, crowded: make(chan struct{}, 1)}
	a.memory = engine.NewMemory(lru.NewBudget(limits.Working, workingAge, a.countEviction), lru.NewBudget(limits.Recent, recentAge, nil))
	a.refused = lru.NewTable[spanio.Key, struct{}](a.memory.Recent, "")
	a.waiters = map[spanio.Key]*held{}
	for _, e := range all.Traced {
		rd := reader{SpanReader: settings.Engines.NewReader(e, a.memory, engine.Options{DropDetail: settings.DropDetail}), skipped: slices.Contains(settings.SkipEngines, e.Name), stats: &Stats{Engine: e.Name}}
		rd.parts, _ = rd.SpanReader.(engine.PartReader)
		if !settings.KeepContent {
			rd.redact = e.Spans.Redact
		}
		a.readers = append(a.readers, rd)
	}
	a.batches.New = func() any { return &Batch{assembler: a, tallies: make([]tally, len(a.readers))} }
	a.Advance(now)
	return a
}

// Advance moves the clock, and moves to the outbox each waiting request that is
// now complete or has waited long enough.
func (a *Assembler) Advance(now time.Time) {
	a.memory.Lock()
	defer a.memory.Unlock()
	a.memory.Working.Advance(now)
	a.memory.Recent.Advance(now)
	a.origins.forget()
	a.sweep(func(h *held) bool { return !now.Before(h.deadline) })
}

// Flush moves every waiting request to the outbox, with the phases that it has.
func (a *Assembler) Flush() {
	a.memory.Lock()
	defer a.memory.Unlock()
	a.sweep(func(*held) bool { return true })
}

// StateSize is the number of notes and requests that are being kept for phases to come.
func (a *Assembler) StateSize() int {
	a.memory.Lock()
	defer a.memory.Unlock()
	return a.memory.Working.Len() + len(a.waiters) + len(a.outbox.items)
}
