package assemble

import (
	"time"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/server/history"
	"github.com/phasetree/phasetree/internal/trace/legs"
)

// state is where a request stands whose span has left ahead of its phases.
//
//	sent ──accepted──▶ waiting ──complete, or overdue──▶ ready ──delivered──▶ forgotten
//	 │ ▲
//	 ▼ │ sent again
//	refused
type state uint8

const (
	sent    state = iota // its span is with the next consumer, which has yet to answer
	refused              // its span will come again, so its phases must not leave alone
	waiting              // for other spans, or for evidence
	ready                // its phases are in the outbox
)

// request is one whose phases depend on more than its own span.
type request struct {
	phase.Request
	key    spanio.Key
	reader int
	// pending is what it needs of its engine's other spans; nil once it has that.
	pending engine.Pending
	// leg is what it needs of its server and partner; nil if that is nothing.
	leg *legs.Leg
	// standIn is set if its span was made from a record, and is held back too.
	standIn *standIn

	// onlyCauses is set if its phases have left, and it is in the outbox for its causes.
	onlyCauses bool

	// The rest is set only if its span leaves first.
	state    state
	senders  int // the batches in which its span is with the next consumer
	deadline time.Time
	parent   spanio.Parent
	origin   origin
	span     []byte // encoded, if the request may have to outlast a restart
	weight   int64  // the room that it takes; 1 for a usual request
}

// read finishes the engine's part of the work, if it can.
func (a *Assembler) read(r *request, last bool) bool {
	if r.pending == nil {
		return true
	}
	if !r.pending.Resolve(&r.Request, last) {
		return false
	}
	r.pending, r.leg = nil, a.observe(a.serverOf(&r.Request, a.readers[r.reader].engine), r.key, &r.Request)
	return true
}

// observe is where every request passes once its engine has said all that it
// will. It goes into its server's history, and may need evidence from there.
func (a *Assembler) observe(s *server, key spanio.Key, r *phase.Request) *legs.Leg {
	run, ran := history.RunOf(key, r)
	switch {
	case !ran || r.Probe:
		return nil
	case a.settings.Unsettled != nil:
		a.settings.Unsettled(key, r)
		return nil
	case s == nil:
		return a.pairs.Consider(nil, false, &run, r)
	}
	isNew := a.clock().Sub(s.since) < a.settings.Wait
	leg := a.pairs.Consider(&s.Server, isNew, &run, r)
	s.Add(run, a.runsPerServer())
	return leg
}

// resolve reports whether the request is complete, and then remembers its outcome.
// With last set, it always is.
func (a *Assembler) resolve(r *request, last bool) bool {
	if !a.read(r, last) || r.leg != nil && !r.leg.Resolve(&r.Request, last) {
		return false
	}
	*a.memory.Settled.Edit(r.key) = r.Request
	return true
}

// isDeferred reports whether a recorded request must wait for the end of the input.
func (a *Assembler) isDeferred(r *request, last bool) bool {
	// Its record may be in another file.
	return a.settings.Recorded && a.readers[r.reader].records != nil && !a.read(r, false) && last
}
