package sglang

import (
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/attr"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/phase"
	"github.com/phasetree/phasetree/internal/recall"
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
	retractions []pcommon.Timestamp
}

type reader struct {
	memory     *engine.Memory
	options    engine.Options
	threads    *recall.Table[engine.Key, thread]    // by thread span
	schedulers *recall.Table[engine.Key, scheduler] // by request span
}

func newReader(memory *engine.Memory, options engine.Options) engine.SpanReader {
	return &reader{
		memory:     memory,
		options:    options,
		threads:    recall.NewTable[engine.Key, thread](memory.Working, Name),
		schedulers: recall.NewTable[engine.Key, scheduler](memory.Working, Name),
	}
}

// Classify goes by scope: our own spans reuse the slices' names.
func (*reader) Classify(scope string, span ptrace.Span) engine.Class {
	if scope != "sglang server" {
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
		rd.schedulers.Delete(engine.KeyOf(span)) // The root of another module.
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
	spurious := label.Str() == "DP Controller" && engine.TextOf(attrs, "reason") == autoClosed
	return engine.Failed(span) && !spurious
}

func (rd *reader) noteScheduler(span ptrace.Span) {
	root := engine.ParentKey(span)
	s := scheduler{Interval: engine.IntervalOf(span), id: span.SpanID(), failed: engine.Failed(span)}
	for key, value := range span.Attributes().All() {
		switch key {
		case "tp_rank":
			s.rank[0] = value.Int()
		case "pp_rank":
			s.rank[1] = value.Int()
		case "reason", "message", "abort_info":
			s.reason = engine.Text(value)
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
			s.retractions = append(s.retractions, event.Timestamp())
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

func (rd *reader) Read(_ string, span ptrace.Span, r *phase.Request) engine.Pending {
	p := &request{reader: rd, key: engine.KeyOf(span), old: true}
	var shortID string
	for key, value := range span.Attributes().All() {
		switch key {
		case "rid":
			shortID = engine.Text(value)
		case "module":
			p.old = false
		case attr.EngineRequestID:
			r.ID = engine.Text(value)
		case attr.ResponseModel:
			if model := engine.Text(value); model != "" {
				r.Model = model
			}
		case attr.PromptTokens:
			r.InputTokens = engine.Count(value)
		case attr.CompletionTokens:
			r.OutputTokens = engine.Count(value)
		case "gen_ai.usage.cached_tokens":
			r.CachedTokens = engine.Count(value)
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
	if prefix, _, ok := strings.Cut(span.Name(), " Req "); ok {
		if role, known := phase.ParseRole(prefix); known {
			r.Role = role
		} else if prefix == "" {
			r.Role = phase.RoleUnified
		}
	}
	return p
}
