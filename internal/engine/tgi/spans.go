package tgi

import (
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

const (
	keyNamespace = "code.namespace"
	router       = "text_generation_router"
	// maxLinks is well above the prompts of one request.
	maxLinks = 128
)

// link is a span on the way from the handler down to a schedule span, or to a refusal.
type link struct {
	phase.Interval
	ID               pcommon.SpanID
	Schedule, Failed bool
}

var spans = engine.Spans{Classify: classify, NewReader: newReader, Redact: redact}

type reader struct {
	options   engine.Options
	links     *engine.Notes[[]link]   // by parent
	sequences *engine.Notes[sequence] // by schedule span
	unplaced  *engine.Notes[step]     // by infer span, until that arrives
	placed    *engine.Notes[step]     // by infer span, for a token that comes after it
}

func newReader(memory *engine.Memory, options engine.Options) engine.SpanReader {
	return &reader{
		options:   options,
		links:     engine.NewNotes[[]link](memory, Name),
		sequences: engine.NewNotes[sequence](memory, Name),
		unplaced:  engine.NewNotes[step](memory, Name),
		placed:    engine.NewStragglerNotes[step](memory, Name),
	}
}

// classify goes by the Rust module, since the scope is generic and names repeat.
func classify(scope string, span ptrace.Span) engine.Class {
	module, ok := strings.CutPrefix(spanio.TextOf(span.Attributes(), keyNamespace), router)
	if !ok {
		return classifyShard(scope, span.Name())
	}
	switch span.Name() {
	case "infer", "send_generation", "send_error", "waiting",
		"batch", "prefill", "decode", "filter_send_generations", "filter_batch", "send_errors", "clear_cache":
		return engine.Detail
	case "generate", "generate_stream", "chat_completions", "completions":
		if module == "::server" {
			return engine.Request
		}
	}
	return engine.Part
}

func classifyShard(scope, name string) engine.Class {
	method, isCall := strings.CutPrefix(name, "/generate.v3.TextGenerationService/")
	switch {
	case isCall && !slices.Contains([]string{"Prefill", "Decode", "FilterBatch", "ClearCache"}, method):
		return engine.Part
	case isCall || strings.HasPrefix(scope, "text_generation_server"):
		return engine.Detail
	default:
		return engine.Foreign
	}
}

func (rd *reader) Note(span ptrace.Span, class engine.Class) bool {
	switch name := span.Name(); name {
	case "send_generation":
		return rd.noteToken(span, step{First: span.StartTimestamp(), Last: span.StartTimestamp(), Failed: spanio.Failed(span)})
	case "send_error":
		return rd.noteToken(span, step{Failed: true})
	case "infer":
		return rd.noteStep(span) || spanio.Failed(span)
	case "waiting":
		return spanio.Failed(span)
	case "queued":
		rd.sequences.Edit(spanio.ParentKey(span)).Queued = spanio.IntervalOf(span)
	case "schedule", "generate_stream", "generate", "async_stream", "generate_best_of", "apply_chat_template":
		links := rd.links.Edit(spanio.ParentKey(span))
		if len(*links) < maxLinks && !slices.ContainsFunc(*links, func(l link) bool { return l.ID == span.SpanID() }) {
			*links = append(*links, link{spanio.IntervalOf(span), span.SpanID(), name == "schedule", spanio.Failed(span)})
		}
	default:
		return class == engine.Detail && engine.KeepIfFailed(span, rd.options)
	}
	return false
}

// redact removes generated text, prompts and stop strings.
func redact(span ptrace.Span) {
	span.Attributes().Remove("generation")
	span.Attributes().Remove("parameters")
	span.Events().RemoveIf(func(event ptrace.SpanEvent) bool {
		if level := spanio.TextOf(event.Attributes(), "level"); level == "DEBUG" || level == "TRACE" {
			return true
		}
		label, _, _ := strings.Cut(event.Name(), ": ")
		return label == "Input" || label == "Output" || label == "Token"
	})
}
