package dynamo

import (
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

const (
	rootName = "http-request"
	// keyTarget holds the Rust module of a span or event, or a name in its place.
	keyTarget   = "target"
	httpService = "dynamo_llm::http::service"
	// maxChildren is well above the prompts and retries of one request.
	maxChildren = 128
)

var spans = engine.Spans{Classify: classify, NewReader: newReader}

// classify goes by name and target, since the scope is named after the service.
// It takes only the frontend's spans: the workers' add nothing to them.
func classify(_ string, span ptrace.Span) engine.Class {
	target := spanio.TextOf(span.Attributes(), keyTarget)
	if target != "request_span" && !strings.HasPrefix(target, "dynamo") {
		return engine.Foreign
	}
	switch name := span.Name(); {
	case name == rootName && tellsRequest(span):
		return engine.Request
	case name == rootName, name == "kv_router.route_request", name == "router.route_request", name == "kv_router.select_worker", name == "response.streaming":
		return engine.Part
	case name != "request.lifecycle" && !strings.HasPrefix(target, httpService):
		return engine.Foreign
	case summaryOf(span).Ending == phase.Aborted:
		// The root above such a handler can end long before the request does.
		return engine.Request
	default:
		return engine.Part
	}
}

// tellsRequest is false for the root of a call that runs no model, and for that
// of a cancelled request whose handler has its events.
func tellsRequest(root ptrace.Span) bool {
	attrs := root.Attributes()
	// Its counts are text, but numbers once they have been through Zipkin.
	if tokens, counted := attrs.Get("output_tokens"); spanio.TextOf(attrs, "model") != "" || counted && tokens.AsString() != "" {
		return true
	}
	uri, _, _ := strings.Cut(spanio.TextOf(attrs, "uri"), "?")
	return spanio.Failed(root) && spanio.TextOf(attrs, "method") == "POST" &&
		slices.Contains([]string{"completions", "responses", "messages", "embeddings"}, path.Base(uri))
}

// children is what the spans below one span say. It is kept in engine.Notes.
type children struct {
	Hops []hop
	// Handlers are the spans on the way down to the hops.
	Handlers []pcommon.SpanID
	Summary  summary
	// Routed is when the KV router first chose a worker.
	Routed pcommon.Timestamp
	// Streamed is when the first token left. Only lifecycle tracing tells.
	Streamed pcommon.Timestamp
}

// hop is the frontend's call to one worker, until that worker's stream ends.
type hop struct {
	phase.Interval
	ID     pcommon.SpanID
	Worker string
	// Role is empty for a last hop of which the router does not say whether it has a partner.
	Role    phase.Role
	Attempt int64
	Ending  phase.Ending
}

// summary is what the events "request received" and "request completed" say.
// They are on the request span, or on a handler below it.
type summary struct {
	// Received is the instant that ttft_ms counts from.
	Received           pcommon.Timestamp
	Completed          bool
	Ending             phase.Ending
	ID, Model, Failure string
	// Batch says that the request has several prompts, each with hops and a record of its own.
	Batch bool
}

type reader struct {
	memory   *engine.Memory
	children *engine.Notes[children] // by parent
	joins    *joins
	workers  *workers
}

func newReader(memory *engine.Memory, options engine.Options) engine.SpanReader {
	return &reader{memory: memory, children: engine.NewNotes[children](memory, Name), joins: newJoins(options), workers: newWorkers()}
}

func (rd *reader) Note(span ptrace.Span, _ engine.Class) bool {
	if span.Name() == rootName {
		rd.children.Delete(spanio.KeyOf(span))
		return false
	}
	parent := spanio.ParentKey(span)
	if parent.Span.IsEmpty() || rd.memory.IsSettled(parent, span.StartTimestamp()) {
		return false
	}
	switch c := rd.children.Edit(parent); span.Name() {
	case "kv_router.route_request", "router.route_request":
		if h, ok := hopOf(span); ok && len(c.Hops) < maxChildren && !slices.Contains(c.Hops, h) {
			c.Hops = append(c.Hops, h)
		}
	case "kv_router.select_worker":
		c.Routed = earliest(c.Routed, span.EndTimestamp())
	case "response.streaming":
		c.Streamed = earliest(c.Streamed, span.StartTimestamp())
	default:
		if len(c.Handlers) < maxChildren && !slices.Contains(c.Handlers, span.SpanID()) {
			c.Handlers = append(c.Handlers, span.SpanID())
		}
		c.Summary.add(summaryOf(span))
	}
	return false
}

// hopOf reports false for a span with no outcome, whose end need not be its stream's.
func hopOf(span ptrace.Span) (h hop, ok bool) {
	h = hop{Interval: spanio.IntervalOf(span), ID: span.SpanID()}
	stated, migratable, rank := false, false, ""
	for key, value := range span.Attributes().All() {
		switch key {
		case "request.outcome":
			h.Ending, ok = endingOf(value.Str()), true
		case "worker_id":
			h.Worker = spanio.Short(value.AsString())
		case "dp_rank":
			rank = spanio.Short(value.AsString())
		case "request.attempt":
			h.Attempt = countOf(value).Value
		case "migration.tokens_completed":
			migratable = true
		case "phase":
			stated = true
			switch value.Str() {
			case "Aggregated":
				h.Role = phase.RoleUnified
			case "Prefill":
				h.Role = phase.RolePrefill
			case "Decode":
				h.Role = phase.RoleDecode
			}
		}
	}
	h.Worker = scheduler(h.Worker, rank)
	// Only the KV router states the phase, but every router counts the tokens of a hop that streams them.
	if !stated && !migratable {
		h.Role = phase.RolePrefill
	}
	return h, ok
}

func summaryOf(span ptrace.Span) (s summary) {
	s.Batch = span.Name() == "completions_batch"
	for _, event := range span.Events().All() {
		attrs := event.Attributes()
		if !strings.HasPrefix(spanio.TextOf(attrs, keyTarget), httpService) {
			continue
		}
		switch event.Name() {
		case "request received":
			s.add(summary{Received: event.Timestamp(), ID: spanio.TextOf(attrs, "request_id"), Model: spanio.TextOf(attrs, "model")})
		case "request completed":
			// error_type is one of a few fixed words. The error's own text may quote the user.
			s.add(summary{Completed: true, Ending: endingOf(spanio.TextOf(attrs, "status")), Model: spanio.TextOf(attrs, "model"), Failure: spanio.TextOf(attrs, "error_type")})
		}
	}
	return s
}

// add gives the same result in any order.
func (s *summary) add(other summary) {
	s.Received, s.Ending = earliest(s.Received, other.Received), max(s.Ending, other.Ending)
	s.Completed, s.Batch = s.Completed || other.Completed, s.Batch || other.Batch
	s.ID, s.Model, s.Failure = max(s.ID, other.ID), max(s.Model, other.Model), max(s.Failure, other.Failure)
}

func endingOf(outcome string) phase.Ending {
	switch outcome {
	case "success", "":
		return phase.Completed
	case "cancelled":
		return phase.Aborted
	default: // error, worker_disconnected
		return phase.Failed
	}
}

// earliest takes zero for an unknown instant.
func earliest(a, b pcommon.Timestamp) pcommon.Timestamp {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// numberOf reads a number, which Dynamo writes as a string. Anything else is NaN.
func numberOf(v pcommon.Value) float64 {
	n, err := strconv.ParseFloat(v.AsString(), 64)
	if err != nil {
		return math.NaN()
	}
	return n
}

func countOf(v pcommon.Value) phase.Count {
	n, err := strconv.ParseInt(v.AsString(), 10, 64)
	if err != nil {
		return phase.Count{}
	}
	return phase.CountOf(n)
}
