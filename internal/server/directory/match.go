package directory

import (
	"cmp"
	"net/netip"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/attr"
)

// claim is what a resource says of where it runs.
type claim struct {
	instance, uid, name, namespace string
	service, serviceInstance       string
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
		case attr.ServiceName:
			c.service = value.Str()
		case attr.ServiceInstanceID:
			c.serviceInstance = value.Str()
		case attr.PodIP:
			c.ip, _ = netip.ParseAddr(value.Str()) // what is no address is no clue
		}
	}
	return c
}

// find follows the surest clue that leads anywhere. The sender comes last,
// since it may be an agent.
func (x *Index) find(resource ptrace.ResourceSpans, sender netip.Addr, e *engine.Engine) (*Server, Result) {
	c := claimOf(resource.Resource().Attributes())
	if !e.NamedByService {
		c.service = ""
	}
	clues := [...]clue{
		{key: attr.Instance, value: c.instance},
		{key: attr.PodUID, value: c.uid},
		{address: canonical(c.ip)},
		{key: attr.PodName, value: c.name},
		{key: attr.Instance, value: cmp.Or(c.instance, c.serviceInstance)},
		{key: attr.Instance, value: cmp.Or(c.instance, c.service)},
		{address: canonical(sender)},
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	result := Unknown
	for _, clue := range clues {
		var few [4]*Server
		fitting := few[:0]
		for _, s := range x.byClue[clue] {
			if s.sends(e, clue) && !s.contradicts(c, clue.address.IsValid()) {
				fitting = append(fitting, s)
			}
		}
		if clue.key != attr.Instance && inOnePod(fitting) {
			return among(fitting, x.processes.describe(resource, c.serviceInstance, e)), Joined
		}
		// A host that is no pod may also run servers that are not targets.
		if len(fitting) > 1 || len(fitting) == 1 && clue.address.IsValid() && fitting[0].statesRole() {
			said := x.processes.describe(resource, c.serviceInstance, e)
			if len(fitting) == 1 {
				said.model = "" // An adapter's name is not the model's.
			}
			fitting = slices.DeleteFunc(fitting, said.excludes)
		}
		if len(fitting) == 1 {
			return fitting[0], Joined
		}
		if len(fitting) > 1 {
			result = Ambiguous
		}
	}
	return nil, result
}

// statesRole reports whether a static target's own page names its role.
func (s *Server) statesRole() bool {
	return s.Role != "" && s.Target.Role == "" && s.Target.Pod.Name == ""
}

// sends reports whether spans of an engine can be the server's.
func (s *Server) sends(e *engine.Engine, by clue) bool {
	if s.Hosts {
		return !e.Metrics.Hosts() // The outer engine's requests are traced by its frontend.
	}
	if s.Engine != nil {
		return e == s.Engine || e == s.Recognized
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
