package directory

import (
	"cmp"
	"sync"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// maxProcesses is far more than share their hosts with other servers.
const maxProcesses = 4096

// description is what spans and pages both say of a server. It tells apart two
// targets on one host.
type description struct {
	role  phase.Role
	model string
}

func (d description) excludes(s *Server) bool {
	return d.role != "" && s.Role != "" && d.role != s.Role || d.model != "" && s.Model != "" && d.model != s.Model
}

// processes remembers the description of each process, by the random id that
// its SDK gave it, since not every batch of its spans holds one.
type processes struct {
	mu   sync.Mutex
	byID map[string]description
}

func (ps *processes) describe(resource ptrace.ResourceSpans, id string, e *engine.Engine) description {
	d := describe(resource, e)
	if !instance.IsRandom(id) {
		return d
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.byID == nil || len(ps.byID) >= maxProcesses {
		ps.byID = map[string]description{}
	}
	known := ps.byID[id]
	d = description{cmp.Or(d.role, known.role), cmp.Or(d.model, known.model)}
	ps.byID[id] = d
	return d
}

func describe(resource ptrace.ResourceSpans, e *engine.Engine) (d description) {
	attrs := resource.Resource().Attributes()
	d.role, _ = phase.ParseRole(spanio.TextOf(attrs, attr.Role))
	d.model = spanio.TextOf(attrs, attr.Model)
	for _, scope := range resource.ScopeSpans().All() {
		for _, span := range scope.Spans().All() {
			if d.role == "" && e.Spans.RoleOf != nil {
				d.role = e.Spans.RoleOf(span)
			}
			if d.model == "" {
				d.model = spanio.TextOf(span.Attributes(), attr.ResponseModel)
			}
		}
	}
	return d
}
