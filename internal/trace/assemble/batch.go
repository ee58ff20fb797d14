package assemble

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// Batch is the work on one export. Call Add, pass the export on, then call Done.
type Batch struct {
	assembler *Assembler
	tallies   []tally // by reader
	reader    int     // of the span before
	locked    bool
	request   phase.Request
	resources []resource
	open      []open
	claimed   []*held
}

// resource is what the spans of one resource share.
type resource struct {
	spans     ptrace.ResourceSpans
	described bool
	server    instance.ID
	model     string
	role      phase.Role
	phases    ptrace.SpanSlice
	hasPhases bool
}

// NewBatch begins the work on an export.
func (a *Assembler) NewBatch() *Batch { return a.batches.Get().(*Batch) }

// Add marks the request spans of an export and adds the phases that are ready.
// It reports whether all that the export held was dropped as detail.
func (b *Batch) Add(td ptrace.Traces) (nothingLeft bool) {
	dropped := false
	for _, spans := range td.ResourceSpans().All() {
		b.resources = append(b.resources, resource{spans: spans})
		scopes := spans.ScopeSpans()
		// Our own scope is appended during the loop, and needs no visit.
		for i := range scopes.Len() {
			dropped = b.addScope(scopes.At(i)) || dropped
		}
	}
	// Only now, since a request span may come before its children.
	b.resolveOpen()
	b.unlock()
	if dropped {
		td.ResourceSpans().RemoveIf(func(spans ptrace.ResourceSpans) bool {
			spans.ScopeSpans().RemoveIf(func(scope ptrace.ScopeSpans) bool { return scope.Spans().Len() == 0 })
			return spans.ScopeSpans().Len() == 0
		})
	}
	return dropped && td.ResourceSpans().Len() == 0
}

// Done ends the work, once the next consumer has answered. A refused export
// will come again, so it is not counted and its phases are not sent alone.
func (b *Batch) Done(accepted bool) {
	a := b.assembler
	if accepted {
		for i := range b.tallies {
			b.tallies[i].addTo(a.readers[i].stats)
		}
	} else {
		a.withdraw(b.claimed)
	}
	clear(b.tallies)
	b.resources, b.open, b.claimed = emptied(b.resources), emptied(b.open), emptied(b.claimed)
	a.batches.Put(b)
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

func (b *Batch) addScope(scope ptrace.ScopeSpans) (dropped bool) {
	name, spans := scope.Scope().Name(), scope.Spans()
	if name == attr.Scope {
		return false
	}
	before, classifier := spans.Len(), all.NewClassifier(name)
	spans.RemoveIf(func(span ptrace.Span) bool { return b.addSpan(&classifier, span, before) })
	return spans.Len() < before
}

func (b *Batch) addSpan(classifier *all.Classifier, span ptrace.Span, neighbours int) (drop bool) {
	a := b.assembler
	var class engine.Class
	if b.reader, class = classifier.Classify(span); class == engine.Foreign {
		return false
	}
	rd, t := &a.readers[b.reader], &b.tallies[b.reader]
	wellFormed := !span.TraceID().IsEmpty() && !span.SpanID().IsEmpty() && span.SpanID() != span.ParentSpanID() && spanio.Timed(span)
	switch {
	case rd.skipped:
	case class == engine.Request && wellFormed:
		b.addRequest(rd, span, neighbours)
	case class == engine.Request:
		t.used = true
		t.skips[phase.Malformed]++
	case rd.parts != nil && wellFormed:
		b.lock()
		keep := rd.parts.Note(span, class)
		drop = a.settings.DropDetail && class == engine.Detail && !keep
	}
	if rd.redact != nil {
		rd.redact(span)
	}
	if drop {
		t.used = true
		t.droppedBytes += new(ptrace.ProtoMarshaler).SpanSize(span)
	}
	return drop
}

func (b *Batch) addRequest(rd *reader, span ptrace.Span, neighbours int) {
	_, marked := span.Attributes().Get(attr.Engine)
	if marked && !b.wasRefused(span) {
		if rd.parts != nil {
			b.unlock()
			b.open = append(b.open, open{span: span, discard: true})
			o := &b.open[len(b.open)-1]
			o.request.Interval, o.request.Engine = spanio.IntervalOf(span), rd.stats.Engine
			o.pending = rd.Read(span, &o.request)
		}
		return
	}

	res := &b.resources[len(b.resources)-1]
	res.describe()
	r := &b.request
	*r = phase.Request{
		Interval: spanio.IntervalOf(span),
		Engine:   rd.stats.Engine,
		Server:   res.server,
		Model:    res.model,
		Role:     res.role,
		Phases:   r.Phases[:0],
	}
	b.unlock()
	pending := rd.Read(span, r)
	if pending == nil {
		b.write(b.reader, res, span, r, neighbours)
		return
	}
	b.open = append(b.open, open{span: span, reader: b.reader, resource: len(b.resources) - 1, request: *r, pending: pending})
	b.open[len(b.open)-1].request.Phases = nil
}

func (b *Batch) wasRefused(span ptrace.Span) bool {
	b.lock()
	return b.assembler.refused.Get(spanio.KeyOf(span)) != nil
}

func (r *resource) describe() {
	if r.described {
		return
	}
	r.described = true
	resource := r.spans.Resource()
	attrs := resource.Attributes()
	r.server, r.model = instance.Of(attrs), spanio.TextOf(attrs, attr.Model)
	r.role, _ = phase.ParseRole(spanio.TextOf(attrs, attr.Role))
}

// write marks a request span and puts its phases beside it.
func (b *Batch) write(reader int, res *resource, span ptrace.Span, r *phase.Request, expected int) {
	b.mark(reader, span, r)
	b.tallies[reader].addOutcome(r)
	if len(r.Phases) == 0 {
		return
	}
	if !res.hasPhases {
		res.phases, res.hasPhases = spanio.NewScope(res.spans), true
		res.phases.EnsureCapacity(3 * expected)
	}
	spanio.Phases(res.phases, b.parentOf(span), r)
}

func (b *Batch) mark(reader int, span ptrace.Span, r *phase.Request) {
	b.tallies[reader].used = true
	b.tallies[reader].requests++
	if model := spanio.TextOf(span.Attributes(), attr.Model); model != "" {
		r.Model = model
	}
	spanio.Mark(span, r)
}

func (b *Batch) parentOf(span ptrace.Span) spanio.Parent {
	parent := spanio.ParentOf(span)
	for _, key := range b.assembler.settings.CopyAttributes {
		if value, ok := span.Attributes().Get(key); ok {
			if parent.Copied == nil {
				parent.Copied = new(pcommon.NewMap())
			}
			value.CopyTo(parent.Copied.PutEmpty(key))
		}
	}
	return parent
}

// lock and unlock let a run of spans share one turn at the memory.
func (b *Batch) lock() {
	if !b.locked {
		b.assembler.memory.Lock()
		b.locked = true
	}
}

func (b *Batch) unlock() {
	if b.locked {
		b.assembler.memory.Unlock()
		b.locked = false
	}
}
