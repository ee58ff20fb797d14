package assemble

import (
	"sync/atomic"

	"github.com/phasetree/phasetree/internal/model/phase"
)

// Stats counts what became of one engine's requests.
type Stats struct {
	Engine   string
	Requests atomic.Int64
	Phases   [phase.NumKinds]atomic.Int64
	Skips    [phase.NumReasons]atomic.Int64
	// Evicted and Expired count the notes that were forgotten for lack of room, and for age.
	Evicted, Expired atomic.Int64
	// WaitsCutShort counts the requests that found no room to wait.
	WaitsCutShort atomic.Int64
	// CausesSkipped counts the requests that found no room to await their causes.
	CausesSkipped atomic.Int64
	// LateDropped counts the requests whose late phases could not be delivered.
	LateDropped atomic.Int64
	// DroppedBytes is the encoded size of the detail spans that were left out.
	DroppedBytes atomic.Int64
}

// Stats lists the counts of each engine.
func (a *Assembler) Stats() []*Stats {
	stats := make([]*Stats, len(a.readers))
	for i := range a.readers {
		stats[i] = a.readers[i].stats
	}
	return stats
}

// counts is one batch's part of Stats, which counts only if the batch is accepted.
type counts struct {
	used                   bool
	requests, droppedBytes int
	phases                 [phase.NumKinds]int
	skips                  [phase.NumReasons]int
}

func (t *counts) addOutcome(r *phase.Request) {
	t.used = true
	for i := range r.Phases {
		t.phases[r.Phases[i].Kind]++
	}
	for reason, n := range r.Skips {
		t.skips[reason] += int(n)
	}
}

func (t *counts) addTo(s *Stats) {
	if !t.used {
		return
	}
	add := func(to *atomic.Int64, n int) {
		if n != 0 {
			to.Add(int64(n))
		}
	}
	add(&s.Requests, t.requests)
	add(&s.DroppedBytes, t.droppedBytes)
	for kind, n := range t.phases {
		add(&s.Phases[kind], n)
	}
	for reason, n := range t.skips {
		add(&s.Skips[reason], n)
	}
}

func (a *Assembler) countEviction(engine string, expired bool) {
	for i := range a.readers {
		if s := a.readers[i].stats; s.Engine == engine && expired {
			s.Expired.Add(1)
		} else if s.Engine == engine {
			s.Evicted.Add(1)
		}
	}
}
