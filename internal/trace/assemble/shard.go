package assemble

import (
	"slices"
	"sync"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// shard holds the requests of some traces, from sent until ready.
type shard struct {
	mu       sync.Mutex
	requests map[spanio.Key]*request
	// waiting are asked again at each Advance, and deferred only at Flush.
	waiting, deferred []*request
}

// locked calls do under the shard's lock, which a panic does not leave held.
func (s *shard) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (a *Assembler) shardOf(trace pcommon.TraceID) *shard { return &a.shards[engine.ShardOf(trace)] }

func (a *Assembler) eachShard(do func(int, *shard)) {
	for i := range a.shards {
		a.shards[i].locked(func() { do(i, &a.shards[i]) })
	}
}

// send notes that a request's span is on its way to the next consumer.
func (a *Assembler) send(s *shard, r *request) {
	r.senders++
	if s.requests[r.key] != r {
		r.state, s.requests[r.key] = sent, r
		a.held.Add(r.weight)
	}
}

// answer takes the next consumer's answer to a batch with the request's span.
// The wait starts only now, so that a slow consumer takes nothing from it.
func (a *Assembler) answer(r *request, accepted bool) {
	s := a.shardOf(r.key.Trace)
	s.locked(func() {
		r.senders--
		switch {
		case r.state != sent:
		case accepted:
			r.state, r.deadline = waiting, a.clock().Add(a.settings.Wait)
			s.waiting = append(s.waiting, r)
		case r.senders == 0:
			r.state, *a.refused.Edit(r.key) = refused, r
			delete(s.requests, r.key)
			a.held.Add(-r.weight)
		}
	})
}

// sweep releases the waiting requests that are complete or overdue.
func (a *Assembler) sweep(s *shard, overdue func(*request) bool) {
	s.waiting = slices.DeleteFunc(s.waiting, func(r *request) bool {
		switch last := overdue(r); {
		case a.isDeferred(r, last):
			s.deferred = append(s.deferred, r)
		case a.resolve(r, last):
			a.release(s, r)
		default:
			return false
		}
		return true
	})
}

// release moves a complete request to the outbox.
func (a *Assembler) release(s *shard, r *request) {
	r.state = ready
	delete(s.requests, r.key)
	if len(r.Phases) == 0 && !r.holdsSpan() {
		a.forget([]*request{r}, true)
		return
	}
	e := a.readers[r.reader].engine
	server := a.serverOf(&r.Request, e)
	if finished, ok := a.mayHaveCauses(server, e, &r.Request); ok && r.weight <= maxSlowWeight {
		a.await([]slowRequest{{
			source: new(a.sourceOf(server, r.origin, r.reader, e, &r.Request)), Interval: r.Interval,
			parent: r.parent, finished: finished, phases: r.Phases, retractions: r.Retractions,
		}}, r.deadline)
	}
	a.outbox.push(r)
}
