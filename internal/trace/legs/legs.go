// Package legs finds the decode legs of disaggregated requests, and splits their
// wait into queue and KV transfer. Both need positive evidence: traces are
// sampled, and a server's declared role is only a hint.
package legs

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/history"
)

const (
	// shortestFetch parts the two kinds of request on an idle server. One that it
	// prefills itself is scheduled some 0.2 ms after it is queued, while even a
	// tiny transfer takes a round trip and an engine step.
	shortestFetch = time.Millisecond
	// A leg's "prefill" computes one token, perhaps behind a step that was
	// already under way. It takes up to legSteps, or stalledSteps if one was slow.
	legSteps, stalledSteps = 3, 6
	// warmUp is how many of a server's first possible legs wait to see if it is in pairs.
	warmUp = 64
	// pairLife is for how long a pair shows what its two servers do.
	pairLife = 30 * time.Minute
)

// Server is one scheduler, with what has been learned of its part in pairs. It
// is safe for concurrent use, and its zero value is ready.
type Server struct {
	history.History
	// prefilled and decoded are the ends of its latest legs in a pair.
	prefilled, decoded atomic.Uint64
	// considered counts its possible legs, up to warmUp.
	considered atomic.Int32
	// released is set once a possible leg has left as an ordinary request.
	released atomic.Bool

	// mu guards what is kept of the history between legs.
	mu       sync.Mutex
	prefills prefillEvidence
	slots    slotEvidence
}

func inPair(latest *atomic.Uint64, at pcommon.Timestamp) bool {
	paired := pcommon.Timestamp(latest.Load())
	return paired != 0 && phase.Between(paired, at).Abs() < pairLife
}

// Leg is a request that is, or may turn out to be, a decode leg.
type Leg struct {
	pairs  *Pairs
	server *Server // nil if it has no identity
	run    history.Run
	// declared is set if its server is said to be a decode server.
	declared, paired bool
}

// Consider looks at a request that has the phases that its engine states. If
// they may have to change, it returns what will change them, and says in run
// that the matter is open. The server is nil if it has no identity; isNew says
// that it has had no time to show its role.
func (p *Pairs) Consider(server *Server, isNew bool, run *history.Run, r *phase.Request) *Leg {
	if run.Cache == history.Fetched {
		if windowOf(r) < 0 {
			return nil
		}
		return &Leg{server: server, run: *run}
	}
	if !r.QueueMayHideFetch {
		return nil
	}
	if r.OneToken && r.Role != phase.RoleDecode {
		p.offer(server, phase.Link(run.Key), r)
		if r.Role == "" && server != nil && inPair(&server.prefilled, r.End) && !inPair(&server.decoded, r.End) {
			r.Role = phase.RolePrefill
		}
	}
	l := Leg{pairs: p, server: server, run: *run, declared: r.Role == phase.RoleDecode}
	if run.Wait() < shortestFetch || r.Role == phase.RolePrefill || server == nil && !l.declared {
		return nil
	}
	if possible := l.findPartner(r) || l.mayHaveFetched(isNew); !possible || !isNew && l.leftAsOrdinary() {
		if server != nil && !server.released.Load() {
			server.released.Store(true)
		}
		return nil
	}
	run.Cache, l.run.Cache = history.Undecided, history.Undecided
	return new(l)
}

// mayHaveFetched says whether evidence of a fetch is worth waiting for.
func (l *Leg) mayHaveFetched(isNew bool) bool {
	if l.server == nil {
		return !l.hasLongPrefill()
	}
	switch c := connectorOf(l.server.Page()); {
	case c != unknown:
		return c == present
	case l.hasLongPrefill():
		return false
	default:
		return l.declared || isNew || inPair(&l.server.decoded, l.run.Finished) ||
			l.server.considered.Load() < warmUp && l.server.considered.Add(1) <= warmUp
	}
}

func (l *Leg) hasLongPrefill() bool {
	return l.run.Step() > 0 && l.run.Prefill() > stalledSteps*l.run.Step()
}

// leftAsOrdinary reports whether this is a retry of a request that came before
// its server's role was known. It must get the same spans again.
func (l *Leg) leftAsOrdinary() (left bool) {
	if l.server == nil || !l.server.released.Load() {
		return false
	}
	l.server.Read(func(runs history.Runs, _ uint64) {
		known := runs.Find(&l.run)
		left = known != nil && known.Cache == history.Computed
	})
	return left
}

// Resolve gives the request its final phases and reports true, if no evidence
// still to come could change them or if last is set.
func (l *Leg) Resolve(r *phase.Request, last bool) bool {
	if l.run.Cache == history.Undecided {
		cache, final := l.cache(r)
		if !final && !last {
			return false
		}
		l.decide(r, cache)
	}
	if l.run.Cache != history.Fetched {
		return true
	}
	done := l.split(r, last)
	if done && l.pairs != nil && !l.findPartner(r) {
		l.pairs.await(l, r)
	}
	return done
}

// cache weighs the evidence of a fetch, the surest first.
func (l *Leg) cache(r *phase.Request) (cache history.Cache, final bool) {
	switch {
	case l.findPartner(r):
		return history.Fetched, true
	case l.server == nil:
		return history.Undecided, false
	}
	fetches, awaited := fetchesOn(l.server.Page(), &l.run, l.declared)
	switch {
	case fetches == none:
		return history.Computed, true
	case fetches == all:
		return history.Fetched, true
	case fetches == some, inPair(&l.server.decoded, l.run.Finished):
		cache = history.Fetched
	case l.declared:
		cache = l.server.byPrefills(l.run.Finished)
	default:
		cache = history.Undecided
	}
	// A server that fetches some caches may compute others.
	if cache == history.Fetched && !l.server.looksLikeLeg(&l.run) {
		return history.Undecided, false
	}
	return cache, cache != history.Undecided && !awaited
}

// decide turns an ordinary request into a leg, or leaves it as it is.
func (l *Leg) decide(r *phase.Request, cache history.Cache) {
	queue := &r.Phases[0]
	l.run.Cache = history.Computed
	if cache == history.Fetched {
		l.run.Cache, r.Role = history.Fetched, cmp.Or(r.Role, phase.RoleDecode)
		queue.Kind, queue.Timing = phase.QueueOrTransfer, phase.Estimated
		// A longer one is kept: the pull failed and was made up for, or a step stalled.
		if !l.hasLongPrefill() {
			decode := *r.Last()
			decode.Kind, decode.Start = phase.Decode, l.run.Scheduled
			r.Phases = append(r.Phases[:1], decode)
		}
	} else if cache == history.Undecided && l.declared && !l.hasLongPrefill() {
		queue.Timing = phase.Estimated // A transfer may be in it.
	}
	if l.server != nil {
		l.server.Read(func(runs history.Runs, _ uint64) {
			if known := runs.Find(&l.run); known != nil {
				known.Cache = cache
			}
		})
	}
}
