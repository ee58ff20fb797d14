package vllm

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/base/lru"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
)

const (
	maxServers = 2048
	// roleLife is how long a server keeps a role that was learned from a pair.
	roleLife = 30 * time.Minute
	// One pair is enough to learn a role, so a server without one offers only
	// a few legs each period, and a unified fleet remembers next to nothing.
	offersPerPeriod = 32
	offerPeriod     = 10 * time.Second
)

// fleet finds the legs of disaggregated requests.
type fleet struct {
	memory  *engine.Memory
	budget  *lru.Budget
	servers *lru.Table[string, server]
	// awaited holds prefill legs whose decode leg may take minutes to finish;
	// seen holds all others. Both give the server that sent the leg.
	awaited, seen *lru.Table[legKey, string]
}

// legKey is all that the two legs of a request have in common, and which leg it is.
type legKey struct {
	id     string
	prompt int64
	role   phase.Role
}

func (k legKey) other() legKey {
	if k.role == phase.RolePrefill {
		return legKey{k.id, k.prompt, phase.RoleDecode}
	}
	return legKey{k.id, k.prompt, phase.RolePrefill}
}

type server struct {
	// prefilled and decoded say when it was last seen in a pair.
	prefilled, decoded time.Time
	// ordinary covers the ends of the requests that left before a role was
	// known, so that a retry of one gets the same phases.
	ordinary  phase.Interval
	period    time.Time
	offers    int
	transfers transfers
}

func newFleet(memory *engine.Memory) *fleet {
	budget := lru.NewBudget(maxServers, time.Hour, nil)
	return &fleet{
		memory:  memory,
		budget:  budget,
		servers: lru.NewTable[string, server](budget, Name),
		awaited: lru.NewTable[legKey, string](memory.Working, Name),
		seen:    lru.NewTable[legKey, string](memory.Recent, Name),
	}
}

// admit returns nil for a request that cannot be a leg in need of state.
func (f *fleet) admit(name string, id pcommon.SpanID, oneToken bool, t *timeline, r *phase.Request) *leg {
	declared := r.Role == phase.RoleDecode
	mayPair := r.Role == "" && name != "" && r.ID != "" && r.InputTokens.Known
	if !t.whole() || !declared && !mayPair {
		return nil
	}
	if name == "" {
		return &leg{timeline: *t, key: legKey{role: phase.RoleDecode}, certain: true}
	}

	f.memory.Lock()
	defer f.memory.Unlock()
	now := f.memory.Working.Now()
	f.budget.Advance(now)
	s := f.servers.Edit(name)
	key := legKey{r.ID, r.InputTokens.Value, phase.RoleDecode}
	if !declared {
		decodes, prefills := now.Sub(s.decoded) < roleLife, now.Sub(s.prefilled) < roleLife
		if oneToken && (prefills || !decodes) {
			key.role = phase.RolePrefill
		}
		known := decodes && key.role == phase.RoleDecode || prefills && key.role == phase.RolePrefill
		if !f.offer(name, s, key, known, r.End) {
			return nil
		}
	}
	l := &leg{timeline: *t, fleet: f, server: name, key: key, certain: declared, transfers: &s.transfers}
	if key.role == phase.RoleDecode {
		l.run = run{id: id, window: t.window(), finished: t.lastToken(), prompt: r.InputTokens.Value, step: t.prefill.Value}
		s.transfers.add(l.run)
	}
	return l
}

// offer shows a leg to its possible partner, and reports whether to treat it as one.
func (f *fleet) offer(name string, s *server, key legKey, known bool, end pcommon.Timestamp) bool {
	again := s.ordinary.Start <= end && end <= s.ordinary.End
	met := f.meet(name, key)
	switch now := f.budget.Now(); {
	case known && !met && key.role == phase.RolePrefill:
		*f.awaited.Edit(key) = name
	case known || met:
		*f.seen.Edit(key) = name
	default:
		if now.Sub(s.period) > offerPeriod {
			s.period, s.offers = now, 0
		}
		if s.offers++; s.offers <= offersPerPeriod {
			*f.seen.Edit(key) = name
		}
		if s.prefilled.IsZero() && s.decoded.IsZero() {
			if s.ordinary.Start == 0 {
				s.ordinary.Start = end
			}
			s.ordinary = phase.Interval{Start: min(s.ordinary.Start, end), End: max(s.ordinary.End, end)}
		}
		return false
	}
	return !again
}

// meet looks for the other leg on another server, and learns both roles from it.
func (f *fleet) meet(name string, key legKey) bool {
	other := key.other()
	awaited := f.awaited.Get(other)
	partner := awaited
	if partner == nil {
		partner = f.seen.Get(other)
	}
	if partner == nil || *partner == name {
		return false
	}
	if awaited != nil {
		*f.seen.Edit(other) = *awaited
		f.awaited.Delete(other)
	}
	f.learn(name, key.role)
	f.learn(*partner, other.role)
	return true
}

func (f *fleet) learn(name string, role phase.Role) {
	switch s := f.servers.Get(name); {
	case s == nil:
	case role == phase.RolePrefill:
		s.prefilled = f.budget.Now()
	default:
		s.decoded = f.budget.Now()
	}
}
