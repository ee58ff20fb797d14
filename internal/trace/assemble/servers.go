package assemble

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/history"
	"github.com/phasetree/phasetree/internal/trace/legs"
)

// serverAge is for how long an idle server keeps its history.
const serverAge = 30 * time.Minute

// Scheduler names one scheduler. Requests are neighbours only if they have the same.
type Scheduler struct {
	instance.ID
	worker string
}

// SchedulerOf reports false if nothing names the scheduler that ran a request of an engine.
func SchedulerOf(e *engine.Engine, r *phase.Request) (Scheduler, bool) {
	if r.Worker != "" && e.UniqueWorkers {
		return Scheduler{worker: r.Worker}, true
	}
	return Scheduler{r.Server, r.Worker}, r.Server.Known()
}

// PageIn is nil for one of several schedulers, which a page does not tell apart.
func (s Scheduler) PageIn(pages history.Pages) *history.Page {
	if s.worker != "" {
		return nil
	}
	return pages[s.ID]
}

type server struct {
	legs.Server
	slow slowRequests
	// latest spares its next batch the encoding of the same resource.
	latest atomic.Pointer[decodedOrigin]
	since  time.Time
	// seen is when it last had a request, in Unix nanoseconds.
	seen atomic.Int64
}

// servers holds those that have an identity.
type servers struct {
	byKey sync.Map // of Scheduler to *server
	count atomic.Int64
	// swept is when idle ones were last looked for, in Unix nanoseconds.
	swept atomic.Int64
}

func (ss *servers) len() int { return int(ss.count.Load()) }

// get is nil for a new server if there are limit already.
func (ss *servers) get(key Scheduler, now time.Time, limit int) *server {
	found, ok := ss.byKey.Load(key)
	if !ok {
		if ss.len() >= limit {
			return nil
		}
		found, ok = ss.byKey.LoadOrStore(key, &server{since: now})
		if !ok {
			ss.count.Add(1)
		}
	}
	s := found.(*server)
	s.seen.Store(now.UnixNano())
	return s
}

func (ss *servers) forgetIdle(now time.Time) {
	if now.UnixNano()-ss.swept.Load() < int64(time.Minute) {
		return
	}
	ss.swept.Store(now.UnixNano())
	for key, s := range ss.byKey.Range {
		if now.UnixNano()-s.(*server).seen.Load() > int64(serverAge) && ss.byKey.CompareAndDelete(key, s) {
			ss.count.Add(-1)
		}
	}
}

// serverOf is nil if nothing names the scheduler that ran a request.
func (a *Assembler) serverOf(r *phase.Request, e *engine.Engine) *server {
	key, ok := SchedulerOf(e, r)
	if !ok {
		return nil
	}
	return a.servers.get(key, a.clock(), a.limits.Servers)
}

func (a *Assembler) runsPerServer() int {
	return min(a.limits.Runs, a.limits.AllRuns/max(a.servers.len(), 1))
}

// SetPages says where the readings of some servers' pages are.
func (a *Assembler) SetPages(pages history.Pages) {
	for id, page := range pages {
		if s := a.servers.get(Scheduler{ID: id}, a.clock(), a.limits.Servers); s != nil {
			s.SetPage(page)
		}
	}
}
