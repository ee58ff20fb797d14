package explain

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/trace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// maxCallers ends the search for a caller among spans whose parents form a loop.
const maxCallers = 64

// labeller finds the value of one attribute for each request: on its span, its
// resource or its trace state, or else on those of its nearest caller that has it.
type labeller struct {
	key    string
	values interned[string]
	spans  []labelled
}

type labelled struct {
	key    spanio.Key
	parent pcommon.SpanID
	value  uint32
}

func (l *labeller) note(td ptrace.Traces) {
	if l.key == "" {
		return
	}
	for _, resource := range td.ResourceSpans().All() {
		shared := l.in(resource.Resource().Attributes())
		for _, scope := range resource.ScopeSpans().All() {
			classifier := all.NewClassifier(scope.Scope().Name())
			for _, span := range scope.Spans().All() {
				_, isPhase := span.Attributes().Get(attr.Phase)
				_, isCause := span.Attributes().Get(attr.Cause)
				if _, class := classifier.Classify(span); isPhase || isCause || class == engine.Detail {
					continue
				}
				value := cmp.Or(l.in(span.Attributes()), shared)
				if raw := span.TraceState().AsRaw(); value == "" && raw != "" {
					state, _ := trace.ParseTraceState(raw) // A malformed one is empty.
					value = state.Get(l.key)
				}
				if value != "" || !span.ParentSpanID().IsEmpty() {
					l.spans = append(l.spans, labelled{spanio.KeyOf(span), span.ParentSpanID(), l.values.index(value)})
				}
			}
		}
	}
}

func (l *labeller) in(attrs pcommon.Map) string {
	if v, ok := attrs.Get(l.key); ok {
		return spanio.Short(v.AsString())
	}
	return ""
}

func (l *labeller) label(t *Table) {
	if l.key == "" {
		return
	}
	// Of two copies of a span, the one with a value comes first.
	slices.SortFunc(l.spans, func(a, b labelled) int {
		if c := compareKeys(&a.key, &b.key); c != 0 {
			return c
		}
		return cmp.Compare(l.values.values[b.value], l.values.values[a.value])
	})
	for i := range t.Len() {
		r := t.rows.at(i)
		r.by = t.texts.index(cmp.Or(l.ours(t.traitsOf(r)), l.nearest(r.key)))
	}
	l.spans = nil
}

// ours gives the attributes that we add to a request, which its raw span lacks.
func (l *labeller) ours(s *traits) string {
	switch l.key {
	case attr.Engine:
		return s.engine
	case attr.Model:
		return s.model
	case attr.Instance:
		return s.server.String()
	case attr.Role:
		return string(s.role)
	case attr.Worker:
		return s.worker
	default:
		return ""
	}
}

func (l *labeller) nearest(key spanio.Key) string {
	for range maxCallers {
		i, ok := slices.BinarySearchFunc(l.spans, key, func(s labelled, key spanio.Key) int { return compareKeys(&s.key, &key) })
		if !ok {
			break
		}
		if value := l.values.values[l.spans[i].value]; value != "" {
			return value
		}
		key = key.With(l.spans[i].parent)
	}
	return ""
}
