package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

const (
	// maxServers keeps a new name on every request from flooding the page.
	maxServers = 1000
	// openServers is how many timelines are drawn before the reader asks.
	openServers = 4
)

// server is one timeline: a scheduler, or all the requests of one kind whose server has no name.
type server struct {
	Name, About string
	// Pooled says that its requests may have run on several servers.
	Pooled bool
	Open   bool

	legs []*leg
	// lost and longest put the servers that need a look first.
	lost, longest time.Duration
}

// Requests is how many it ran.
func (s *server) Requests() int { return len(s.legs) }

type serverKey struct {
	id                          instance.ID
	worker, engine, model, role string
}

type servers map[serverKey]*server

func (all servers) add(r *spanio.Request, l *leg) {
	key := serverKey{id: r.Server, worker: r.Worker}
	if !r.Server.Known() {
		key.engine, key.model = r.Engine, r.Model
		// A worker's failed requests may not show its role.
		if r.Worker == "" || r.Role != phase.RoleUnified {
			key.role = string(r.Role)
		}
	}
	s := all[key]
	switch {
	case s != nil:
	case len(all) < maxServers:
		s = &server{Name: join(cmp.Or(r.Server.String(), "Unnamed server"), r.Worker, string(r.Role)), Pooled: !r.Server.Known()}
		s.About = join(r.Engine, r.Model)
		all[key] = s
	default:
		key = serverKey{}
		s = cmp.Or(all[key], &server{Name: "Other servers", Pooled: true})
		all[key] = s
	}
	s.legs, s.longest = append(s.legs, l), max(s.longest, r.Duration())
	for _, c := range r.Causes {
		s.lost += c.Lost
	}
}

// arrange orders the servers, and tells each leg its server and row.
func (all servers) arrange() []*server {
	list := slices.SortedFunc(maps.Values(all), func(a, b *server) int {
		return cmp.Or(cmp.Compare(b.lost, a.lost), cmp.Compare(b.longest, a.longest), cmp.Compare(a.Name, b.Name), cmp.Compare(a.About, b.About))
	})
	for i, s := range list {
		s.Open = i < openServers
		assignRows(s.legs)
		for _, l := range s.legs {
			l.Server = i
		}
	}
	return list
}

// assignRows gives each leg the lowest row that is free at its start, so that the rows in use show the load.
func assignRows(legs []*leg) {
	slices.SortStableFunc(legs, func(a, b *leg) int { return cmp.Compare(a.at.Start, b.at.Start) })
	byEnd := slices.SortedFunc(slices.Values(legs), func(a, b *leg) int { return cmp.Compare(a.at.End, b.at.End) })
	var free []int // highest first
	rows := 0
	for _, l := range legs {
		for ; len(byEnd) > 0 && byEnd[0].at.End < l.at.Start; byEnd = byEnd[1:] {
			i, _ := slices.BinarySearchFunc(free, byEnd[0].Row, func(a, b int) int { return cmp.Compare(b, a) })
			free = slices.Insert(free, i, byEnd[0].Row)
		}
		if last := len(free) - 1; last >= 0 {
			l.Row, free = free[last], free[:last]
		} else {
			l.Row, rows = rows, rows+1
		}
	}
}
