package sglang

import (
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

const scopeName = "sglang server"

var spans = engine.Spans{Scope: scopeName, Classify: classify, RoleOf: roleOf, PairOf: pairOf, NewReader: newReader}

// pairOf goes by the room in which two legs meet: their request ids differ.
func pairOf(span ptrace.Span) string { return spanio.TextOf(span.Attributes(), "bootstrap_room") }

type reader struct {
	memory        *engine.Memory
	options       engine.Options
	threads       *engine.Notes[thread]           // by thread span
	schedulers    *engine.Notes[scheduler]        // by request span
	decodeThreads *engine.Notes[[]pcommon.SpanID] // by trace

	// These two are shared by all traces, and have their own locks.
	waits   *lru.Cache[string, kvWait]  // by bootstrap_room
	legs    *lru.Cache[leg, phase.Link] // their request spans
	warmUps warmUps
}

func newReader(memory *engine.Memory, options engine.Options) engine.SpanReader {
	waits, _ := lru.New[string, kvWait](maxWaits) // It fails only for a size under 1.
	legs, _ := lru.New[leg, phase.Link](maxWaits)
	return &reader{
		memory:        memory,
		options:       options,
		threads:       engine.NewNotes[thread](memory, Name),
		schedulers:    engine.NewNotes[scheduler](memory, Name),
		decodeThreads: engine.NewNotes[[]pcommon.SpanID](memory, Name),
		waits:         waits,
		legs:          legs,
	}
}

// classify goes by scope: our own spans reuse the slices' names.
func classify(scope string, span ptrace.Span) engine.Class {
	if scope != scopeName {
		return engine.Foreign
	}
	if _, root := span.Attributes().Get("rid"); root {
		if module, ok := span.Attributes().Get("module"); ok && module.Str() != "sglang::request" || isWarmUp(span) {
			return engine.Part
		}
		return engine.Request
	}
	if strings.HasPrefix(span.Name(), "Bootstrap Room") {
		return engine.Part
	}
	return engine.Detail
}

// isWarmUp knows the root with which a call with n above 1 caches its prompt.
// It has no scheduler span, and none will come.
func isWarmUp(span ptrace.Span) bool {
	attrs := span.Attributes()
	if n, ok := attrs.Get("gen_ai.request.n"); !ok || n.Int() <= 1 {
		return false
	}
	tokens, ok := attrs.Get(attr.CompletionTokens)
	return ok && tokens.Int() == 0 && spanio.TextOf(attrs, attr.FinishReasons) == `["length"]`
}

func (rd *reader) Note(span ptrace.Span, class engine.Class) bool {
	if class == engine.Part {
		if isWarmUp(span) {
			rd.warmUps.add(spanio.IntervalOf(span))
		}
		// It is no request, so nothing will ask for the notes below it.
		if s := rd.schedulers.Get(spanio.KeyOf(span)); s != nil {
			rd.forgetThread(spanio.KeyOf(span).With(s.ID))
			rd.schedulers.Delete(spanio.KeyOf(span))
		}
		return false
	}
	if label, isThread := span.Attributes().Get("thread_label"); isThread {
		return rd.noteThread(span, label.Str())
	}
	rd.noteSlice(span)
	return engine.KeepIfFailed(span, rd.options)
}

func (rd *reader) Read(span ptrace.Span, r *phase.Request) engine.Pending {
	p := &request{reader: rd, key: spanio.KeyOf(span), old: true}
	var shortID string
	for key, value := range span.Attributes().All() {
		switch key {
		case "rid":
			shortID = spanio.Text(value)
		case "module":
			p.old = false
		case "bootstrap_room":
			p.room = spanio.Text(value)
		case attr.EngineRequestID:
			r.ID = spanio.Text(value)
		case attr.ResponseModel:
			if model := spanio.Text(value); model != "" {
				r.Model = model
			}
		case attr.PromptTokens:
			r.InputTokens = spanio.Count(value)
		case attr.CompletionTokens:
			r.OutputTokens = spanio.Count(value)
		case "gen_ai.usage.cached_tokens":
			r.CachedTokens = spanio.Count(value)
		case attr.LatencyTTFT:
			p.firstToken = engine.Seconds(value)
		case "gen_ai.latency.time_in_model_prefill":
			p.prefill = engine.Seconds(value)
		case "gen_ai.latency.time_in_model_decode":
			p.decode = engine.Seconds(value)
		case attr.FinishReasons:
			p.aborted = strings.Contains(value.Str(), `"abort"`)
			p.finished = !p.aborted
		}
	}
	p.bare = r.ID == "" && !r.InputTokens.Known && !p.aborted && !p.finished
	if r.ID == "" {
		r.ID = shortID
	}
	p.stateLatencies(r)
	// The name begins with the role, which a unified server leaves blank. That
	// overrules a declared role.
	prefix, _, _ := strings.Cut(span.Name(), " ")
	role, known := phase.ParseRole(prefix)
	if !known {
		role = phase.RoleUnified
	}
	r.Role = role
	if role != phase.RoleUnified && p.room != "" {
		rd.legs.Add(leg{p.room, role == phase.RoleDecode}, phase.Link(p.key))
	}
	return p
}
