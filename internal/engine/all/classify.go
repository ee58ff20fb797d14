package all

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// Traced lists the engines whose own spans give phases.
var Traced = slices.DeleteFunc(slices.Clone(All), func(e *engine.Engine) bool { return e.Spans == nil })

// Classifier tells whose the spans of one instrumentation scope are.
type Classifier struct {
	scope string
	// likely is asked first, since a span's neighbour is nearly always the same engine's.
	likely int
	owned  bool
}

// NewClassifier makes the classifier of a scope.
func NewClassifier(scope string) Classifier {
	owner := slices.IndexFunc(Traced, func(e *engine.Engine) bool { return scope != "" && e.Spans.Scope == scope })
	return Classifier{scope: scope, likely: max(owner, 0), owned: owner >= 0}
}

// Classify gives a span's class and, unless that is Foreign, its engine's place in Traced.
func (c *Classifier) Classify(span ptrace.Span) (int, engine.Class) {
	if class := Traced[c.likely].Spans.Classify(c.scope, span); class != engine.Foreign || c.owned {
		return c.likely, class
	}
	for i, e := range Traced {
		if i == c.likely {
			continue
		}
		if class := e.Spans.Classify(c.scope, span); class != engine.Foreign {
			c.likely = i
			return i, class
		}
	}
	return 0, engine.Foreign
}

// Of is the engine that made the spans of a resource, or their records; nil if none did.
func Of(resource ptrace.ResourceSpans) *engine.Engine {
	for _, scope := range resource.ScopeSpans().All() {
		if e := ByName(spanio.StandInsOf(scope).Engine); e != nil {
			return e
		}
		classifier := NewClassifier(scope.Scope().Name())
		for _, span := range scope.Spans().All() {
			if i, class := classifier.Classify(span); class != engine.Foreign {
				return Traced[i]
			}
		}
	}
	return nil
}
