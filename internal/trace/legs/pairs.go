package legs

import (
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/phasetree/phasetree/internal/model/phase"
)

const pairShards = 16

// Pairs remembers the latest prefill legs for their decode legs to find, and the
// decode legs that came first for their prefill legs to link to. It has
// room of its own: with several collectors, many legs never meet their partner.
// It is safe for concurrent use.
type Pairs struct {
	limit  int // of each map
	shards [pairShards]struct {
		sync.Mutex
		// When newer is full it becomes older, whose legs are forgotten.
		newer, older map[uint64]knownLeg
	}
}

type knownLeg struct {
	server   *Server // nil if it has no identity
	declared bool
	span     phase.Link
}

// NewPairs makes room for limit prefill legs.
func NewPairs(limit int) *Pairs { return &Pairs{limit: max(limit/pairShards/2, 1)} }

// pairKey is all that two legs have in common. That they share a trace or a
// parent proves nothing, and some routers pass on neither.
func pairKey(r *phase.Request) (key uint64, ok bool) {
	return xxhash.Sum64String(r.ID) + uint64(r.InputTokens.Value)*0x9e3779b97f4a7c15, r.ID != "" && r.InputTokens.Known
}

func (p *Pairs) offer(server *Server, span phase.Link, r *phase.Request) {
	leg := knownLeg{server, r.Role == phase.RolePrefill, span}
	key, ok := pairKey(r)
	if !ok || server == nil && !leg.declared {
		return
	}
	if early, ok := p.find(^key); ok && early.span != span && (early.server != server || server == nil) {
		r.Partner = early.span
	}
	// A decode leg may ask for one token too, and must not take its partner's place.
	p.put(key, leg, server == nil || inPair(&server.prefilled, r.End))
}

// await notes a decode leg that leaves without its partner, under the complement of their key.
func (p *Pairs) await(l *Leg, r *phase.Request) {
	if key, ok := pairKey(r); ok {
		p.put(^key, knownLeg{server: l.server, span: phase.Link(l.run.Key)}, true)
	}
}

func (p *Pairs) put(key uint64, leg knownLeg, replace bool) {
	s := &p.shards[key%pairShards]
	s.Lock()
	defer s.Unlock()
	if _, taken := s.newer[key]; taken && !replace {
		return
	}
	if s.newer == nil || len(s.newer) >= p.limit {
		s.newer, s.older = map[uint64]knownLeg{}, s.newer
	}
	s.newer[key] = leg
}

func (p *Pairs) find(key uint64) (knownLeg, bool) {
	s := &p.shards[key%pairShards]
	s.Lock()
	defer s.Unlock()
	if leg, ok := s.newer[key]; ok {
		return leg, true
	}
	leg, ok := s.older[key]
	return leg, ok
}

// findPartner looks for the prefill leg on another server, and learns from it
// what both servers do.
func (l *Leg) findPartner(r *phase.Request) bool {
	key, ok := pairKey(r)
	if l.paired || !ok {
		return l.paired
	}
	partner, found := l.pairs.find(key)
	apart := partner.server != nil && l.server != nil && partner.server != l.server
	switch {
	case !found:
	case partner.declared && l.declared:
		l.paired = true
	case apart && r.OneToken && !l.declared && !partner.declared:
		// Either could be the prefill leg, so these two teach nothing.
		return false
	default:
		l.paired = apart
	}
	if l.paired {
		r.Partner = partner.span
	}
	if l.paired && apart {
		partner.server.prefilled.Store(uint64(r.End))
		l.server.decoded.Store(uint64(r.End))
	}
	return l.paired
}
