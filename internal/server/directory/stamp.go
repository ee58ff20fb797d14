package directory

import (
	"net/netip"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/server/history"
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
// engine's spans, and reports the result for each. sender may be invalid. It
// returns the pages of those servers.
func (x *Index) Stamp(batch ptrace.Traces, sender netip.Addr, report func(*engine.Engine, Result)) (pages history.Pages) {
	x.mu.RLock()
	idle := len(x.byID) == 0
	x.mu.RUnlock()
	if idle {
		return nil
	}
	for _, resource := range batch.ResourceSpans().All() {
		e := all.Of(resource)
		if e == nil {
			continue
		}
		if !x.HadSpans() {
			x.hadSpans.Store(true)
		}
		server, result := x.find(resource, sender, e)
		report(e, result)
		if result != Joined {
			continue
		}
		attributes := resource.Resource().Attributes()
		if leader := server.Target.Pod.Leader; leader != "" && !hasRequest(resource) {
			// These are parts of the leader's requests, of which this pod's page says nothing.
			target.Offer(attributes, attr.Instance, leader)
			server.stamp(attributes, e)
			continue
		}
		server.stamp(attributes, e)
		if page := server.sawSpans(time.Now()); page != nil {
			if pages == nil {
				pages = history.Pages{}
			}
			pages[instance.Of(attributes)] = page
		}
	}
	return pages
}

// sawSpans returns the page that tells of them, if there is one.
func (s *Server) sawSpans(now time.Time) *history.Page {
	for _, engine := range s.engines {
		if engine.Evidence != nil {
			engine.Evidence.lastPodSpans.Store(now.UnixNano())
		}
	}
	switch {
	case s.engines != nil:
		return severalSchedulers
	case s.Evidence == nil:
		return nil
	}
	s.Evidence.sawSpans(now)
	return s.Evidence.page
}

func (s *Server) stamp(resource pcommon.Map, e *engine.Engine) {
	// The SDKs' default is unknown_service, with or without the program's name.
	if name, _ := resource.GetOrPutEmpty(attr.ServiceName); name.AsString() == "" || strings.HasPrefix(name.Str(), "unknown_service") {
		name.SetStr(e.Name)
	}
	// An SDK's random id would differ from the instance of the server's metrics.
	if id, ok := resource.Get(attr.ServiceInstanceID); ok && instance.IsRandom(id.Str()) {
		id.SetStr(s.Target.ID())
	}
	target.Offer(resource, attr.Instance, s.Target.Instance())
	target.Offer(resource, attr.Model, s.Model)
	target.Offer(resource, attr.Role, string(s.Role))
	s.Target.Identify(resource)
}

func hasRequest(resource ptrace.ResourceSpans) bool {
	for _, scope := range resource.ScopeSpans().All() {
		classifier := all.NewClassifier(scope.Scope().Name())
		for _, span := range scope.Spans().All() {
			if _, class := classifier.Classify(span); class == engine.Request {
				return true
			}
		}
	}
	return false
}
