package triton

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
	keyModel = "triton.model_name"
	// maxCalls is the most models that one model or request is seen to call.
	maxCalls = 32
)

// node is what lies directly below a request or model span.
type node struct {
	Compute phase.Interval
	// Calls holds the earliest call of each model, since a streamed pipeline
	// calls its last step once per response.
	Calls []call
}

// call is a model span.
type call struct {
	ID               pcommon.SpanID
	Model, RequestID string
	Queued, Released pcommon.Timestamp // Released is 0 if the queue refused it
	// Repeated says that the same caller called the model again.
	Repeated bool
}

const scopeName = "triton-server"

var spans = engine.Spans{Scope: scopeName, Classify: classify, NewReader: Options{}.NewReader}

type reader struct {
	nodes  *engine.Notes[node]
	models models
}

// NewReader makes a reader that heeds the options.
func (o Options) NewReader(memory *engine.Memory, _ engine.Options) engine.SpanReader {
	return &reader{
		nodes:  engine.NewNotes[node](memory, Name),
		models: models{llms: o.LLMModels, alone: map[string]int{}},
	}
}

// classify tests for a model first, since one may have any name. The events
// serve where a relay lost the scope.
func classify(scope string, span ptrace.Span) engine.Class {
	ours := scope == scopeName
	if !ours && span.Events().Len() == 0 {
		return engine.Foreign
	}
	if _, ok := span.Attributes().Get(keyModel); ok {
		return engine.Part
	}
	switch first := firstEvent(span); {
	case strings.EqualFold(span.Name(), "InferRequest") && (ours || first == "HTTP_RECV_START" || first == "GRPC_WAITREAD_START"): // Zipkin lowercases names.
		return engine.Request
	case ours || first == "COMPUTE_START":
		return engine.Part
	default:
		return engine.Foreign
	}
}

func firstEvent(span ptrace.Span) string {
	if span.Events().Len() == 0 {
		return ""
	}
	return span.Events().At(0).Name()
}

func (rd *reader) Note(span ptrace.Span, _ engine.Class) bool {
	if model, ok := span.Attributes().Get(keyModel); ok {
		rd.noteCall(span, spanio.Text(model))
	} else if span.Name() == "compute" {
		rd.nodes.Edit(spanio.ParentKey(span)).Compute = spanio.IntervalOf(span)
	}
	return false
}

func (rd *reader) noteCall(span ptrace.Span, model string) {
	c := call{ID: span.SpanID(), Model: model, RequestID: spanio.TextOf(span.Attributes(), "triton.request_id")}
	for _, event := range span.Events().All() {
		switch event.Name() {
		case "QUEUE_START":
			c.Queued = event.Timestamp()
		case "REQUEST_END":
			c.Released = event.Timestamp()
		}
	}

	key := spanio.ParentKey(span)
	parent := rd.nodes.Edit(key)
	switch i := slices.IndexFunc(parent.Calls, func(other call) bool { return other.Model == model }); {
	case i < 0 && len(parent.Calls) < maxCalls:
		parent.Calls = append(parent.Calls, c)
		return
	case i >= 0 && parent.Calls[i].ID == c.ID:
		return
	case i >= 0:
		if c.Queued < parent.Calls[i].Queued {
			c, parent.Calls[i] = parent.Calls[i], c
		}
		parent.Calls[i].Repeated = true
	}
	rd.nodes.Delete(key.With(c.ID))
}

func (rd *reader) Read(span ptrace.Span, r *phase.Request) engine.Pending {
	p := &request{reader: rd, key: spanio.KeyOf(span)}
	var httpSends, grpcSends int
	var received bool
	var lastResponse, lastGRPCSend pcommon.Timestamp
	for _, event := range span.Events().All() {
		switch event.Name() {
		case "HTTP_RECV_END":
			received = true
		case "GRPC_WAITREAD_END":
			received, p.grpc = true, true
		case "INFER_RESPONSE_COMPLETE":
			if p.firstResponse == 0 {
				p.firstResponse = event.Timestamp()
			}
			lastResponse = event.Timestamp()
		case "HTTP_SEND_START":
			httpSends++ // Chunked replies date these at the host's boot.
		case "GRPC_SEND_START":
			grpcSends++
			lastGRPCSend = event.Timestamp()
		}
	}
	switch {
	case !received || span.DroppedEventsCount() > 0: // A missing event proves nothing then.
	case p.firstResponse == 0:
		r.Ending = phase.Failed
	case httpSends+grpcSends == 0:
		r.Ending = phase.Aborted // There was a response, and nobody to send it to.
	}
	switch {
	case httpSends >= 2:
		p.streamedUntil, p.decodeTiming = lastResponse, phase.Measured
	case grpcSends >= 3: // Two can be one answer and an empty final message.
		p.streamedUntil, p.decodeTiming = lastGRPCSend, phase.Derived
	}
	return p
}
