package spanio

import (
	"math"
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// Gatherer joins request spans with their phases, which may come in a later
// batch. It is not safe for concurrent use.
type Gatherer struct {
	// Parts, if set, gets the phases and causes that are released without their request span.
	Parts func(*Request)
	// PairOf, if set, gives a request span its Pair.
	PairOf func(engine string, span ptrace.Span) uint64

	limit int
	emit  func(*Request)
	open  *simplelru.LRU[Key, *Request]
	fresh []*Request
}

// NewGatherer makes a gatherer that holds up to limit requests, and passes each
// to emit when it is released or pushed out.
func NewGatherer(limit int, emit func(*Request)) *Gatherer {
	open, _ := simplelru.NewLRU[Key, *Request](math.MaxInt, nil) // It fails only for a size under 1.
	return &Gatherer{limit: limit, emit: emit, open: open}
}

// Add takes in the request and phase spans of a batch, and says how many
// requests were new.
func (g *Gatherer) Add(td ptrace.Traces, now time.Time) (added int) {
	before := g.open.Len()
	clear(g.fresh)
	g.fresh = g.fresh[:0]
	for _, resource := range td.ResourceSpans().All() {
		g.AddResource(resource, now)
	}
	added = g.open.Len() - before
	// Only between batches, so that a large one does not part a request from its phases.
	for g.open.Len() > g.limit {
		_, r, _ := g.open.GetOldest()
		g.release(r)
	}
	return added
}

// AddResource takes in the spans of one resource, and releases nothing.
func (g *Gatherer) AddResource(resource ptrace.ResourceSpans, now time.Time) {
	server := instance.Of(resource.Resource().Attributes())
	for _, scope := range resource.ScopeSpans().All() {
		for _, span := range scope.Spans().All() {
			if marks, ok := MarksOf(span); ok {
				g.add(span, &marks, server, now)
			}
		}
	}
}

func (g *Gatherer) add(span ptrace.Span, marks *Marks, server instance.ID, now time.Time) {
	key := KeyOf(span)
	var cause phase.Cause
	if marks.IsCause {
		var known bool
		if cause, key, known = CauseOf(span); !known {
			return
		}
	} else if marks.IsPhase {
		key = ParentKey(span)
	}
	r, ok := g.open.Peek(key)
	if !ok {
		r = &Request{Key: key, since: now}
		r.Server = server
		g.open.Add(key, r)
	}
	if n := len(g.fresh); n == 0 || g.fresh[n-1] != r {
		g.fresh = append(g.fresh, r)
	}
	if g.PairOf != nil && !marks.IsCause && !marks.IsPhase {
		r.Pair = g.PairOf(marks.Engine, span)
	}
	if !marks.IsCause {
		r.Read(span, marks)
	} else if len(r.Causes) < maxPhases && !slices.Contains(r.Causes, cause) {
		r.Causes = append(r.Causes, cause)
	}
}

// ReleaseWhole emits the requests of the last batch that have their phases, or
// a note that says why they have none. Causes that came alone go to Parts.
func (g *Gatherer) ReleaseWhole() {
	for _, r := range g.fresh {
		if r.hasSpan && (len(r.Phases) > 0 || r.Note != "") || !r.hasSpan && len(r.Phases) == 0 && g.Parts != nil {
			g.release(r)
		}
	}
}

// ReleaseUntil emits the requests that were first seen no later than t.
func (g *Gatherer) ReleaseUntil(t time.Time) {
	for {
		_, r, ok := g.open.GetOldest()
		if !ok || r.since.After(t) {
			return
		}
		g.release(r)
	}
}

func (g *Gatherer) release(r *Request) {
	if !g.open.Remove(r.Key) {
		return
	}
	phase.SortByStart(r.Phases)
	if r.hasSpan {
		g.emit(r)
	} else if g.Parts != nil {
		g.Parts(r)
	}
}
