package vllm

import (
	"time"

	"github.com/phasetree/phasetree/internal/model/phase"
)

// shortestTransfer parts the two kinds of request on a decode server. One that
// it prefills itself is scheduled some 0.2 ms after it is queued, while even a
// tiny transfer takes a round trip and an engine step.
const shortestTransfer = time.Millisecond

// leg is a request that is, or may turn out to be, half of a disaggregated one.
type leg struct {
	timeline
	fleet     *fleet
	server    string
	key       legKey
	certain   bool // of its role
	run       run
	transfers *transfers // nil on a server with no name
	// undecided saves asking the estimator again at each tick.
	undecided bool
}

func (l *leg) Resolve(r *phase.Request, last bool) bool {
	decodes := l.key.role == phase.RoleDecode
	fetched := decodes && l.queue.Value >= shortestTransfer
	l.certain = l.certain || l.fleet.meet(l.server, l.key)
	if l.certain {
		r.Role = l.key.role
	}

	switch {
	case !l.certain && !last:
		return false
	case !l.certain && fetched:
		// On a server that takes decode legs, the partner may only be lost.
		l.addOrdinary(r, phase.Estimated)
	case !fetched:
		l.addOrdinary(r, phase.Derived)
	case l.undecided && !last:
		return false
	default:
		var transfer time.Duration
		if l.transfers != nil {
			var decided bool
			if transfer, decided = l.transfers.estimate(&l.run, last); !decided {
				l.undecided = true
				return false
			}
		}
		window := l.window()
		landed := phase.After(window.Start, transfer)
		r.Add(phase.KVTransfer, phase.Estimated, window.Start, landed)
		r.Add(phase.DecodeQueue, phase.Estimated, landed, window.End)
		// The leg's "prefill" is one step that recomputes the last prompt token.
		r.Add(phase.Decode, phase.Derived, window.End, l.lastToken())
	}
	return true
}
