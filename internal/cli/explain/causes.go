package explain

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/server/history"
	"github.com/phasetree/phasetree/internal/trace/assemble"
	"github.com/phasetree/phasetree/internal/trace/causes"
)

// NoIdentity is what is missing for a request whose neighbours are unknown.
const NoIdentity = "the server has no identity"

// A scheduler's requests are unpacked a window at a time, with a margin of neighbours on each side.
const windowRuns, marginRuns = 1 << 16, 1 << 12

// harm is what one request's prefill cost others.
type harm struct {
	cost    time.Duration
	victims int
}

// findCauses gives each row its causes. Those of the input stay only where it finds none.
func (t *Table) findCauses(pages history.Pages) {
	type timeline struct {
		assemble.Scheduler
		engine *engine.Engine
	}
	timelines := map[timeline][]int32{}
	for i := range t.Len() {
		r := t.rows.at(i)
		l := t.unpack(r)
		e := all.ByName(l.Engine)
		run, ran := history.RunOf(l.Key, &l.Request.Request)
		if e == nil || !ran || l.Probe {
			continue
		}
		if scheduler, ok := assemble.SchedulerOf(e, &l.Request.Request); ok {
			timelines[timeline{scheduler, e}] = append(timelines[timeline{scheduler, e}], int32(i))
		} else if causes.MayHaveCause(&run) && len(e.Causes) > 0 {
			t.give(r, causes.Verdict{Missing: NoIdentity})
		}
	}
	for key, rows := range timelines {
		key.PageIn(pages).Read(func(readings history.Readings) { t.judge(key.engine, rows, readings) })
	}
}

func (t *Table) judge(e *engine.Engine, rows []int32, readings history.Readings) {
	// A replay may use one key at two times.
	type runKey struct {
		spanio.Key
		start pcommon.Timestamp
	}
	var runs history.Runs
	inWindow := map[runKey]*row{}
	for from := 0; from < len(rows); from += windowRuns {
		runs = runs[:0]
		clear(inWindow)
		for i := max(from-marginRuns, 0); i < min(from+windowRuns+marginRuns, len(rows)); i++ {
			r := t.rows.at(int(rows[i]))
			run, _ := history.RunOf(r.key, &t.unpack(r).Request.Request)
			runs = append(runs, run)
			if from <= i && i < from+windowRuns {
				inWindow[runKey{r.key, r.Start}] = r
			}
		}
		causes.Explain(e, runs, readings, func(run *history.Run, v causes.Verdict) {
			if r := inWindow[runKey{run.Key, run.Start}]; r != nil {
				t.give(r, v)
			}
		})
	}
}

func (t *Table) give(r *row, v causes.Verdict) {
	l := t.unpack(r)
	stated := l.Causes
	l.Causes, l.missing = nil, v.Missing
	v.AddTo(&l.Request.Request)
	if len(l.Causes) > 0 || len(stated) == 0 {
		t.pack(r, l)
	}
}

// addUpHarm gives each culprit the time that it cost others.
func (t *Table) addUpHarm() {
	t.harm = map[spanio.Key]harm{}
	for i := range t.Len() {
		r := t.rows.at(i)
		if r.causes == 0 {
			continue
		}
		counted := map[spanio.Key]bool{}
		for _, c := range t.unpack(r).Causes {
			if !c.Culprit.Known() {
				continue
			}
			key := culpritKey(&c)
			h := t.harm[key]
			h.cost, h.victims = h.cost+c.Culprit.Cost, h.victims+int(bit(!counted[key]))
			t.harm[key], counted[key] = h, true
		}
	}
}
