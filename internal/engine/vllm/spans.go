package vllm

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/attr"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/phase"
)

const (
	keyPrefill   = "gen_ai.latency.time_in_model_prefill"
	keyDecode    = "gen_ai.latency.time_in_model_decode"
	keyInference = "gen_ai.latency.time_in_model_inference"
)

type reader struct{ fleet *fleet }

func newReader(memory *engine.Memory, _ engine.Options) engine.SpanReader {
	return reader{newFleet(memory)}
}

// Classify goes by attributes: the scope changes between versions, and other
// software uses the name. TensorRT-LLM uses the latency keys too, but has its
// own scope and a numeric request id. Under another name, a span must have all
// three of the engine's durations.
func (reader) Classify(scope string, span ptrace.Span) engine.Class {
	if scope == "trt.llm" {
		return engine.Foreign
	}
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
	if timed && span.Name() == "llm_request" || durations == 3 && scope != "sglang server" {
		return engine.Request
	}
	return engine.Foreign
}

func (rd reader) Read(server string, span ptrace.Span, r *phase.Request) engine.Pending {
	var d durations
	oneToken := false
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
			r.InputTokens = engine.Count(value)
		case attr.CompletionTokens:
			r.OutputTokens = engine.Count(value)
		case attr.EngineRequestID:
			r.ID = engine.Text(value)
		case attr.MaxTokens:
			oneToken = value.Int() == 1
		case attr.ResponseModel:
			if model := engine.Text(value); model != "" {
				r.Model = model
			}
		}
	}

	if d.prefill.Absent() && d.decode.Absent() && d.inference.Absent() {
		d.addV0(r)
		return nil
	}
	t := d.place(r.Interval)
	if pending := rd.fleet.admit(server, span.SpanID(), oneToken, &t, r); pending != nil {
		return pending
	}
	t.addOrdinary(r, phase.Derived)
	return nil
}
