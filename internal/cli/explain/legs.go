package explain

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/history"
	"github.com/phasetree/phasetree/internal/trace/assemble"
	"github.com/phasetree/phasetree/internal/trace/legs"
)

// A possible decode leg is settled one to two rounds after it ended. A round is
// so many of its server's requests, or so much time: its history holds four.
const (
	roundRuns = 512
	roundTime = 5 * time.Minute
)

// server is one scheduler, with its possible legs of the last round and of this one.
type server struct {
	legs.Server
	runs         int
	older, newer []openLeg
}

type openLeg struct {
	*legs.Leg
	row *row
}

// settleLegs finds the decode legs and splits their waits. It takes the requests
// as a collector would have got them, and so needs no more history than one.
func (t *Table) settleLegs(pages history.Pages) {
	pairs, servers := legs.NewPairs(4*assemble.DefaultLimits.Pairs), map[assemble.Scheduler]*server{}
	unnamed := new(server) // Its history is not used.
	endRound := func(s *server) {
		for _, open := range s.older {
			l := t.unpack(open.row)
			open.Resolve(&l.Request.Request, true)
			t.pack(open.row, l)
		}
		s.runs, s.older, s.newer = 0, s.newer, nil
	}
	endRounds := func() {
		endRound(unnamed)
		for _, s := range servers {
			endRound(s)
		}
	}
	var roundEnd pcommon.Timestamp
	for i := range t.Len() {
		r := t.rows.at(i)
		if r.flags&unsettled == 0 {
			continue
		}
		if r.End > roundEnd {
			endRounds()
			roundEnd = phase.After(r.End, roundTime)
		}
		l := t.unpack(r)
		request := &l.Request.Request
		run, _ := history.RunOf(l.Key, request)
		s, role := unnamed, l.Role
		var open *legs.Leg
		if scheduler, ok := assemble.SchedulerOf(all.ByName(l.Engine), request); ok {
			if servers[scheduler] == nil {
				servers[scheduler] = new(server)
				servers[scheduler].SetPage(scheduler.PageIn(pages))
			}
			s = servers[scheduler]
			open = pairs.Consider(&s.Server, true, &run, request)
			s.Add(run, 4*roundRuns)
		} else {
			open = pairs.Consider(nil, false, &run, request)
		}
		if l.Role != role {
			t.pack(r, l)
		}
		if open != nil {
			s.newer = append(s.newer, openLeg{open, r})
		}
		if s.runs++; s.runs == roundRuns {
			endRound(s)
		}
	}
	endRounds()
	endRounds()
}
