// Package explain summarises recorded requests by phase.
package explain

import (
	"cmp"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/server/history"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

const (
	// A file has no time of arrival, so the clock counts requests. One waits for
	// its other spans until 10,000 more have come.
	tick = 10 * time.Millisecond
	wait = 10_000 * tick
	// maxGroups keeps a new model name on every request from flooding the report.
	maxGroups = 1000
	// maxMatches is far more requests than share an id or a trace that a person would read.
	maxMatches = 1000
	// probeRole groups the requests that an engine made for itself.
	probeRole = "engine's own"
)

// Options say what to look for.
type Options struct {
	// Slowest is how many of the slowest requests to keep.
	Slowest int
	// Request, if set, picks the requests with this request id, client's id, trace id or span id.
	Request string
	Engines all.Options
}

// Explainer gives spans their phases, as the processor does, and keeps the figures.
type Explainer struct {
	options    Options
	finder     finder
	assembler  *assemble.Assembler
	gatherer   *spanio.Gatherer
	pages      history.Pages
	groups     map[groupKey]*samples
	slowest    []*spanio.Request
	spans      int
	now, swept time.Time
}

type groupKey struct{ engine, model, role string }

type samples struct {
	total, unexplained []time.Duration
	phases             [phase.NumKinds][]time.Duration
	estimated          [phase.NumKinds]int
}

// New makes an explainer.
func New(options Options) *Explainer {
	if options.Request != "" {
		options.Slowest = maxMatches
	}
	e := &Explainer{options: options, finder: newFinder(options.Request), pages: history.Pages{}, groups: map[groupKey]*samples{}, now: time.Unix(0, 0), swept: time.Unix(0, 0)}
	// One document may hold more requests than a collector ever sees at once, and
	// a request's neighbours may be anywhere in the input.
	const unlimited = math.MaxInt / 2
	limits := assemble.Limits{
		Working: 2_000_000, Recent: assemble.DefaultLimits.Recent,
		Waiting: unlimited, Pairs: unlimited, Servers: unlimited, Runs: unlimited, AllRuns: unlimited,
	}
	e.assembler = assemble.New(assemble.Settings{Wait: wait, Recorded: true, KeepContent: true, Engines: options.Engines}, limits, e.now)
	e.gatherer = spanio.NewGatherer(math.MaxInt, e.record)
	return e
}

// Add takes in a batch of spans, which it changes.
func (e *Explainer) Add(td ptrace.Traces) {
	e.spans += td.SpanCount()
	e.finder.note(td)
	batch := e.assembler.NewBatch()
	batch.Add(td)
	batch.Done(true)
	// A large document counts for less, since its requests may wait for the next.
	e.now = e.now.Add(min(time.Duration(e.gatherer.Add(td, e.now))*tick, wait/4))
	if e.now.Sub(e.swept) >= wait/10 {
		e.swept = e.now
		e.assembler.Advance(e.now)
		e.gatherLate()
	}
}

func (e *Explainer) gatherLate() {
	_ = e.assembler.Deliver(func(td ptrace.Traces) error { // The only errors are this function's.
		e.gatherer.Add(td, e.now)
		return nil
	})
}

func (e *Explainer) record(r *spanio.Request) {
	if !e.finder.picks(r) || statesOnlyAnID(r) {
		return
	}
	key := groupKey{r.Engine, r.Model, string(r.Role)}
	if r.Probe {
		key.role = probeRole
	}
	if e.groups[key] == nil && len(e.groups) >= maxGroups {
		key = groupKey{engine: "(others)"}
	}
	s := e.groups[key]
	if s == nil {
		s = new(samples)
		e.groups[key] = s
	}
	s.total = append(s.total, r.Duration())
	if len(r.Phases) > 0 {
		s.unexplained = append(s.unexplained, r.Unexplained())
	}
	for kind, total := range phase.Totals(r.Phases) {
		if total.Present {
			s.phases[kind] = append(s.phases[kind], total.Duration)
			if total.Timing == phase.Estimated {
				s.estimated[kind]++
			}
		}
	}

	if e.slowest = append(e.slowest, r); len(e.slowest) > 2*e.options.Slowest+64 {
		e.trim()
	}
}

// statesOnlyAnID knows a span that only fans a call out into other requests.
func statesOnlyAnID(r *spanio.Request) bool {
	return r.ID != "" && len(r.Phases) == 0 && r.Error == "" && r.Note == "" && !r.InputTokens.Known && !r.OutputTokens.Known
}

func (e *Explainer) trim() {
	slices.SortStableFunc(e.slowest, func(a, b *spanio.Request) int { return cmp.Compare(b.Duration(), a.Duration()) })
	e.slowest = slices.Delete(e.slowest, min(len(e.slowest), e.options.Slowest), len(e.slowest))
}
