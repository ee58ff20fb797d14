package directory

import (
	"net/netip"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/server/target"
)

// Result is the outcome of looking for the server of a resource.
type Result string

// The results.
const (
	Joined    Result = "joined"
	Unknown   Result = "unknown_sender"
	Ambiguous Result = "ambiguous"
)

// Stamp adds what is known of its server to each resource that holds an
// engine's spans, and reports the result for each. sender may be invalid.
func (x *Index) Stamp(batch ptrace.Traces, sender netip.Addr, report func(*engine.Engine, Result)) {
	x.mu.RLock()
	idle := len(x.byID) == 0
	x.mu.RUnlock()
	if idle {
		return
	}
	for _, resource := range batch.ResourceSpans().All() {
		e := all.Of(resource)
		if e == nil {
			continue
		}
		attributes := resource.Resource().Attributes()
		server, result := x.find(claimOf(attributes), sender, e)
		if result == Joined {
			server.stamp(attributes, e)
		}
		report(e, result)
	}
}

// claim is what a resource says of where it runs.
type claim struct {
	instance, uid, name, namespace string
	ip                             netip.Addr
}

func claimOf(resource pcommon.Map) claim {
	var c claim
	for key, value := range resource.All() {
		switch key {
		case attr.Instance:
			c.instance = value.Str()
		case attr.PodUID:
			c.uid = value.Str()
		case attr.PodName:
			c.name = value.Str()
		case attr.Namespace:
			c.namespace = value.Str()
		case attr.PodIP:
			c.ip, _ = netip.ParseAddr(value.Str()) // what is no address is no clue
		}
	}
	return c
}

// find follows the surest clue that leads anywhere. The sender comes last,
// since it may be an agent.
func (x *Index) find(c claim, sender netip.Addr, e *engine.Engine) (*Server, Result) {
	clues := [...]clue{
		{key: attr.Instance, value: c.instance},
		{key: attr.PodUID, value: c.uid},
		{address: canonical(c.ip)},
		{key: attr.PodName, value: c.name},
		{address: canonical(sender)},
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	result := Unknown
	for _, clue := range clues {
		var found *Server
		matches := 0
		for _, s := range x.byClue[clue] {
			if !s.sends(e, clue) || s.contradicts(c, clue.address.IsValid()) {
				continue
			}
			if found, matches = s, matches+1; matches > 1 {
				result = Ambiguous
				break
			}
		}
		if matches == 1 {
			return found, Joined
		}
	}
	return nil, result
}

// sends reports whether spans of an engine can be the server's.
func (s *Server) sends(e *engine.Engine, by clue) bool {
	if s.Engine != nil {
		return e == s.Engine || e == s.Recognized || s.Hosts
	}
	// With no page to go by, an address will do only if no neighbour shares it.
	return !by.address.IsValid() || s.Target.Pod.Name != "" && !s.Target.Pod.HostNetwork
}

// contradicts reports whether a resource says that it is some other server.
func (s *Server) contradicts(c claim, byAddress bool) bool {
	differ := func(said, known string) bool { return said != "" && known != "" && said != known }
	pod := s.Target.Pod
	if differ(c.uid, pod.UID) || differ(c.namespace, pod.Namespace) {
		return true
	}
	return byAddress && (differ(c.name, pod.Name) || differ(c.instance, s.Target.Name) ||
		c.ip.IsValid() && !slices.ContainsFunc(s.Addresses, func(a netip.Addr) bool { return canonical(a) == canonical(c.ip) }))
}

func (s *Server) stamp(resource pcommon.Map, e *engine.Engine) {
	// The SDKs' default is unknown_service, with or without the program's name.
	if name, _ := resource.GetOrPutEmpty(attr.ServiceName); name.AsString() == "" || strings.HasPrefix(name.Str(), "unknown_service") {
		name.SetStr(e.Name)
	}
	target.Offer(resource, attr.Instance, s.Target.Instance())
	target.Offer(resource, attr.Model, s.Model)
	target.Offer(resource, attr.Role, string(s.Role))
	s.Target.Identify(resource)
}
