package legs

import (
	"slices"
	"time"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/history"
)

// windowOf is the index of the phase that holds both queue and transfer, or -1.
func windowOf(r *phase.Request) int {
	return slices.IndexFunc(r.Phases, func(p phase.Phase) bool { return p.Kind == phase.QueueOrTransfer })
}

// split replaces a leg's wait by a queue and a transfer, where it can tell.
// Unless last is set, it declines while more evidence may come.
func (l *Leg) split(r *phase.Request, last bool) bool {
	wait := l.run.Wait()
	var page *history.Page
	if l.server != nil {
		page = l.server.Page()
	}
	transfer, longest, timed, awaited := transferOn(page, &l.run)
	switch {
	case awaited && !last:
		return false
	case timed && wait <= 2*transfer:
		transfer = wait
	case timed && wait-transfer <= max(phase.ShortWait, 4*(wait-longest)):
		// The rest is short, or much of it was queue even if the longest transfer was this one.
	case wait <= phase.ShortWait:
		transfer = wait
	case l.server == nil:
		return true
	case !last:
		// Requests that held a slot meanwhile may still be decoding.
		return false
	default:
		var full bool
		if transfer, full = l.server.transferIfFull(&l.run); !full {
			return true
		}
	}
	replaceWindow(r, transfer, wait)
	return true
}

// replaceWindow puts the transfer last. A full server makes a leg wait before
// its pull and again after it, and nothing says for how long each.
func replaceWindow(r *phase.Request, transfer, wait time.Duration) {
	i := windowOf(r)
	queue := r.Phases[i]
	r.Phases[i].Kind = phase.KVTransfer
	if wait-transfer < shortestFetch {
		return
	}
	begun := phase.After(queue.End, -max(transfer, 2*phase.Gap))
	r.Phases[i].Start, r.Phases[i].Unplaced = begun, true
	queue.Kind, queue.End, queue.Ending = phase.DecodeQueue, phase.After(begun, -phase.Gap), phase.Completed
	r.Phases = slices.Insert(r.Phases, i, queue)
}
