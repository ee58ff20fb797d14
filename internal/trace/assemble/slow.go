package assemble

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/server/history"
	"github.com/phasetree/phasetree/internal/trace/causes"
)

// maxSlowWeight is the most that a request may hold of its resource and parent: 64 KiB.
const maxSlowWeight = 64

// slowRequest is one that has its phases, and awaits its neighbours to get its causes.
type slowRequest struct {
	*source
	phase.Interval
	parent      spanio.Parent
	finished    pcommon.Timestamp // as in its run
	deadline    int64             // in Unix nanoseconds
	phases      []phase.Phase
	retractions []phase.Interval
	// given are the causes that have left.
	given []phase.Cause
}

// source is what many slow requests share.
type source struct {
	server        *server
	origin        origin
	reader        int
	engine        *engine.Engine
	model, worker string
	role          phase.Role
}

// slowRequests are those of one server.
type slowRequests struct {
	mu       sync.Mutex
	awaiting []slowRequest // about in the order of their deadlines

	// The rest is guarded by the assembler's lock on its timeline.
	unexplained []slowRequest
	profile     causes.Profile
	learnedAt   uint64 // the version of the history
}

// mayHaveCauses also gives the end of the request's run.
func (a *Assembler) mayHaveCauses(s *server, e *engine.Engine, r *phase.Request) (finished pcommon.Timestamp, ok bool) {
	if !a.settings.Causes || r.Probe || len(e.Causes) == 0 || s == nil && len(r.Retractions) == 0 {
		return 0, false
	}
	run, ran := history.RunOf(spanio.Key{}, r)
	return run.Finished, ran && causes.MayHaveCause(&run)
}

func (a *Assembler) sourceOf(s *server, o origin, reader int, e *engine.Engine, r *phase.Request) source {
	return source{server: cmp.Or(s, &a.unnamed), origin: o, reader: reader, engine: e, model: r.Model, worker: r.Worker, role: r.Role}
}

// noteSlow remembers a request that leaves with its phases in this batch.
func (b *Batch) noteSlow(res *resource, s *server, reader int, e *engine.Engine, parent spanio.Parent, r *phase.Request) {
	finished, ok := b.assembler.mayHaveCauses(s, e, r)
	if !ok {
		return
	}
	if res.origin == (origin{}) {
		res.origin, res.originWeight = b.assembler.originOn(s, res.spans)
	}
	from := b.assembler.sourceOf(s, res.origin, reader, e, r)
	slow := slowRequest{Interval: r.Interval, parent: parent, finished: finished, retractions: r.Retractions}
	if n := len(b.slow); n > 0 && *b.slow[n-1].source == from {
		slow.source = b.slow[n-1].source
	} else {
		slow.source = new(from)
	}
	if cap(b.phases)-len(b.phases) < len(r.Phases) {
		b.phases = make([]phase.Phase, 0, max(len(r.Phases), 96))
	}
	b.phases = append(b.phases, r.Phases...)
	slow.phases = b.phases[len(b.phases)-len(r.Phases):]
	// What holds much memory for the sake of an estimate is not kept.
	if weightOf(len(res.origin.Value())+len(parent.TraceState)+sizeOf(parent.Copied)) <= maxSlowWeight {
		b.slow = append(b.slow, slow)
	}
}

// await lets requests wait for their causes until a deadline.
func (a *Assembler) await(slow []slowRequest, deadline time.Time) {
	for len(slow) > 0 {
		s, n := slow[0].server, 0
		for ; n < len(slow) && slow[n].server == s; n++ {
			slow[n].deadline = deadline.UnixNano()
		}
		s.slow.mu.Lock()
		// More than its history holds could not be judged.
		room := max(0, min(n, a.runsPerServer()-len(s.slow.awaiting), a.limits.Slow-int(a.slow.Load())))
		s.slow.awaiting = append(s.slow.awaiting, slow[n-room:n]...)
		s.slow.mu.Unlock()
		a.slow.Add(int64(room))
		if room < n && slow[0].reader >= 0 {
			a.readers[slow[0].reader].stats.CausesSkipped.Add(int64(n - room))
		}
		slow = slow[n:]
	}
}

// takeDue takes the requests whose deadline has come. With them go those whose
// deadline is near, since laying a timeline costs the same for one as for many.
func (a *Assembler) takeDue(s *slowRequests, now time.Time) []slowRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.awaiting) == 0 {
		return nil
	}
	soon := now.Add(a.settings.Wait * 3 / 10).UnixNano()
	n := len(s.awaiting)
	switch first := slices.IndexFunc(s.awaiting, func(r slowRequest) bool { return r.deadline > soon }); {
	case n >= a.runsPerServer()/2:
		// Early, before the history forgets their neighbours.
		if first >= 0 {
			n = max(n/2, first)
		}
	case s.awaiting[0].deadline > now.UnixNano():
		return nil
	case first >= 0:
		n = first
	}
	due := s.awaiting[:n:n]
	s.awaiting = s.awaiting[n:]
	if len(s.awaiting) == 0 {
		s.awaiting = nil
	}
	a.slow.Add(-int64(n))
	return due
}
