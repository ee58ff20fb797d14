package sglang

import (
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

const (
	// autoClosed is the reason on a thread span that a destructor ended.
	autoClosed     = "have unclosed span, auto closed"
	maxRetractions = 16
)

// scheduler is the thread span of a request's lowest rank. Every rank repeats
// the same slices, and any one of them tells the whole story.
type scheduler struct {
	phase.Interval
	id          pcommon.SpanID
	rank        [2]int64 // tensor, then pipeline
	failed      bool
	reason      string
	retractions []phase.Interval
}

const scopeName = "sglang server"

var spans = engine.Spans{Scope: scopeName, Classify: classify, NewReader: newReader}

type reader struct {
	memory     *engine.Memory
	options    engine.Options
	threads    *engine.Notes[thread]    // by thread span
	schedulers *engine.Notes[scheduler] // by request span
}

func newReader(memory *engine.Memory, options engine.Options) engine.SpanReader {
	return &reader{
		memory:     memory,
		options:    options,
		threads:    engine.NewNotes[thread](memory, Name),
		schedulers: engine.NewNotes[scheduler](memory, Name),
	}
}

// classify goes by scope: our own spans reuse the slices' names.
func classify(scope string, span ptrace.Span) engine.Class {
	if scope != scopeName {
		return engine.Foreign
	}
	if _, root := span.Attributes().Get("rid"); root {
		if module, ok := span.Attributes().Get("module"); ok && module.Str() != "sglang::request" {
			return engine.Part
		}
		return engine.Request
	}
	if strings.HasPrefix(span.Name(), "Bootstrap Room") {
		return engine.Part
	}
	return engine.Detail
}

func (rd *reader) Note(span ptrace.Span, class engine.Class) bool {
	if class == engine.Part {
		rd.schedulers.Delete(spanio.KeyOf(span)) // The root of another module.
		return false
	}
	attrs := span.Attributes()
	label, isThread := attrs.Get("thread_label")
	if !isThread {
		rd.noteSlice(span)
		return engine.KeepIfFailed(span, rd.options)
	}
	if strings.HasSuffix(label.Str(), "Scheduler") {
		rd.noteScheduler(span)
	}
	// At trace level 1 the controller's span of every healthy request fails so.
	spurious := label.Str() == "DP Controller" && spanio.TextOf(attrs, "reason") == autoClosed
	return spanio.Failed(span) && !spurious
}

func (rd *reader) noteScheduler(span ptrace.Span) {
	root := spanio.ParentKey(span)
	s := scheduler{Interval: spanio.IntervalOf(span), id: span.SpanID(), failed: spanio.Failed(span)}
	for key, value := range span.Attributes().All() {
		switch key {
		case "tp_rank":
			s.rank[0] = value.Int()
		case "pp_rank":
			s.rank[1] = value.Int()
		case "reason", "message", "abort_info":
			s.reason = spanio.Text(value)
		}
	}

	best := rd.schedulers.Get(root)
	switch {
	case best != nil && best.id == s.id:
		return
	case best != nil && !s.before(best) || best == nil && rd.memory.IsSettled(root, s.Start):
		rd.threads.Delete(root.With(s.id))
		return
	case best != nil:
		rd.threads.Delete(root.With(best.id))
	}
	for _, event := range span.Events().All() {
		if event.Name() == "retract" && len(s.retractions) < maxRetractions {
			s.retractions = append(s.retractions, phase.Interval{Start: event.Timestamp(), End: event.Timestamp()})
		}
	}
	*rd.schedulers.Edit(root) = s
}

func (s *scheduler) before(other *scheduler) bool {
	for i := range s.rank {
		if s.rank[i] != other.rank[i] {
			return s.rank[i] < other.rank[i]
		}
	}
	return string(s.id[:]) < string(other.id[:])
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
		case attr.FinishReasons:
			p.aborted = strings.Contains(value.Str(), `"abort"`)
			p.finished = !p.aborted
		}
	}
	r.Probe = strings.HasPrefix(r.ID, "HEALTH_CHECK")
	if r.ID == "" {
		r.ID = shortID
	}
	// The name begins with the role, which a unified server leaves blank.
	if prefix, _, ok := strings.Cut(strings.ToLower(span.Name()), " req "); ok { // Zipkin lowercases names.
		if role, known := phase.ParseRole(prefix); known {
			r.Role = role
		} else if prefix == "" {
			r.Role = phase.RoleUnified
		}
	}
	return p
}
