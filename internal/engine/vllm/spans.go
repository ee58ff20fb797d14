package vllm

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

const (
	keyPrefill   = "gen_ai.latency.time_in_model_prefill"
	keyDecode    = "gen_ai.latency.time_in_model_decode"
	keyInference = "gen_ai.latency.time_in_model_inference"
)

var spans = engine.Spans{Classify: classify, NewReader: newReader, PairOf: pairOf}

// pairOf goes by the request id, which a router gives both legs, and the prompt's length.
func pairOf(span ptrace.Span) string {
	id := spanio.TextOf(span.Attributes(), attr.EngineRequestID)
	if tokens, ok := span.Attributes().Get(attr.PromptTokens); ok && id != "" {
		return id + " " + tokens.AsString()
	}
	return ""
}

type reader struct{}

func newReader(*engine.Memory, engine.Options) engine.SpanReader { return reader{} }

// classify goes by attributes: the scope changes between versions, and other
// software uses the name. vLLM's request id is never a number. Under another
// name, a span must have all
// three of the engine's durations.
func classify(_ string, span ptrace.Span) engine.Class {
	var timed bool
	var durations int
	for key, value := range span.Attributes().All() {
		switch key {
		case attr.LatencyQueue, keyPrefill, keyDecode:
			timed, durations = true, durations+1
		case attr.LatencyE2E, attr.LatencyTTFT:
			timed = true
		case attr.EngineRequestID:
			if value.Type() == pcommon.ValueTypeInt {
				return engine.Foreign
			}
		}
	}
	if timed && span.Name() == "llm_request" || durations == 3 {
		return engine.Request
	}
	return engine.Foreign
}

func (reader) Read(span ptrace.Span, r *phase.Request) engine.Pending {
	var d durations
	for key, value := range span.Attributes().All() {
		switch key {
		case attr.LatencyTTFT:
			d.firstToken = engine.Seconds(value)
		case attr.LatencyE2E:
			d.total = engine.Seconds(value)
		case attr.LatencyQueue:
			d.queue = engine.Seconds(value)
		case keyPrefill:
			d.prefill = engine.Seconds(value)
		case keyDecode:
			d.decode = engine.Seconds(value)
		case keyInference:
			d.inference = engine.Seconds(value)
		case attr.PromptTokens:
			r.InputTokens = spanio.Count(value)
		case attr.CompletionTokens:
			r.OutputTokens = spanio.Count(value)
		case attr.EngineRequestID:
			r.ID = spanio.Text(value)
			r.ReplyID, _ = clientIDs(r.ID)
		case attr.MaxTokens:
			r.OneToken = value.Int() == 1
		case attr.ResponseModel:
			if model := spanio.Text(value); model != "" {
				r.Model = model
			}
		}
	}

	if d.prefill.Absent() && d.decode.Absent() && d.inference.Absent() {
		d.addV0(r)
		return nil
	}
	t := d.place(r.Interval)
	t.add(r)
	r.QueueMayHideFetch = t.whole()
	return nil
}
