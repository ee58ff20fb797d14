// Package directory tells spans which server they came from.
package directory

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/target"
)

// Server is what is known of a target. It does not change once it is in an index.
type Server struct {
	Target    target.Target
	Addresses []netip.Addr
	// Engine is the declared engine, or else the recognised one. Either may be nil.
	Engine, Recognized *engine.Engine
	// Hosts says that it sends the spans of an engine that its page does not name.
	Hosts bool
	Model string
	Role  phase.Role
	// Evidence is nil if its page is not read for any.
	Evidence *Evidence

	// engines are those of a pod that this stands for as a whole.
	engines []*Server
}

// clue is something that leads to a server: an attribute, or an address.
type clue struct {
	key, value string
	address    netip.Addr
}

func (s *Server) clues() []clue {
	clues := []clue{{key: attr.Instance, value: s.Target.Instance()}}
	if pod := s.Target.Pod; pod.Name != "" {
		clues = append(clues, clue{key: attr.PodUID, value: pod.UID}, clue{key: attr.PodName, value: pod.Name})
	}
	for _, address := range s.Addresses {
		if c := (clue{address: canonical(address)}); !slices.Contains(clues, c) {
			clues = append(clues, c)
		}
	}
	return clues
}

// canonical gives one spelling to the addresses that mean the same host.
func canonical(address netip.Addr) netip.Addr {
	address = address.Unmap().WithZone("")
	if address == netip.IPv6Loopback() || address.IsUnspecified() {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return address
}

// Addresses lists where a target's spans may come from.
func Addresses(ctx context.Context, t *target.Target) ([]netip.Addr, error) {
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", t.URL.Hostname())
	if second, err := netip.ParseAddr(t.Pod.SecondIP); err == nil {
		addresses = append(addresses, second)
	}
	return addresses, err
}

// Index finds servers. It is safe for concurrent use.
type Index struct {
	mu     sync.RWMutex
	byID   map[string]*Server
	byClue map[clue][]*Server

	processes processes
	hadSpans  atomic.Bool
}

// NewIndex makes an empty index.
func NewIndex() *Index {
	return &Index{byID: map[string]*Server{}, byClue: map[clue][]*Server{}}
}

// HadSpans reports whether Stamp has met any engine's spans, of a known server or not.
func (x *Index) HadSpans() bool { return x.hadSpans.Load() }

// Put adds a server, or replaces the one with its target's ID.
func (x *Index) Put(s *Server) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.remove(s.Target.ID())
	x.byID[s.Target.ID()] = s
	for _, c := range s.clues() {
		x.byClue[c] = append(x.byClue[c], s)
	}
}

// Load counts the servers whose spans have come lately, and all servers.
func (x *Index) Load(now time.Time) (sending, known int) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, s := range x.byID {
		if e := s.Evidence; e != nil && (e.Wanted(now) || now.UnixNano()-e.lastPodSpans.Load() < int64(activeFor)) {
			sending++
		}
	}
	return sending, len(x.byID)
}

// Remove forgets the server with a target's ID.
func (x *Index) Remove(id string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.remove(id)
}

func (x *Index) remove(id string) {
	old := x.byID[id]
	if old == nil {
		return
	}
	delete(x.byID, id)
	for _, c := range old.clues() {
		if x.byClue[c] = slices.DeleteFunc(x.byClue[c], func(s *Server) bool { return s == old }); len(x.byClue[c]) == 0 {
			delete(x.byClue, c)
		}
	}
}
