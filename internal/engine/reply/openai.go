package reply

import (
	"bytes"

	"github.com/phasetree/phasetree/internal/base/jsonpick"
)

// openAI covers chat completions, completions and embeddings.
var openAI = Fields{
	// A stream's last event, [DONE], scans as an array of one literal.
	"": func(r *Reply, v jsonpick.Value) {
		if v.Is("DONE") {
			r.Done()
		}
	},
	"id":         onID,
	"model":      onModel,
	"error":      onError,
	"error.type": onErrorType,
	// Some servers put an error's fields at the top.
	"object": func(r *Reply, v jsonpick.Value) { r.Failed = r.Failed || v.Is("error") },

	"choices.index": func(r *Reply, v jsonpick.Value) {
		if v.Is("0") { // Nearly every event: spare it the parsing.
			return
		}
		if n, ok := v.Number(); ok {
			r.Generations = max(r.Generations, int(min(n+1, maxFinishReasons)))
		}
	},
	"choices.finish_reason":           OnFinishReason,
	"choices.text":                    OnText,
	"choices.delta.content":           OnText,
	"choices.delta.reasoning":         OnText,
	"choices.delta.reasoning_content": OnText,
	"choices.delta.refusal":           OnText,
	"choices.delta.function_call":     OnToolCall,
	"choices.delta.tool_calls":        OnToolCall,

	"usage.prompt_tokens":                       onInput,
	"usage.completion_tokens":                   onOutput,
	"usage.prompt_tokens_details.cached_tokens": onCached,
}

// response covers the object of the Responses API, which is the whole of a
// unary reply and lies under "response" in a stream's events.
func response(prefix string) Fields {
	return Fields{
		prefix + "status": func(r *Reply, v jsonpick.Value) {
			switch {
			case v.Is("completed"), v.Is("incomplete"), v.Is("cancelled"):
				r.Finish(code(v))
			case v.Is("failed"):
				r.Failed = true
			}
		},
		prefix + "usage.input_tokens":                       onInput,
		prefix + "usage.output_tokens":                      onOutput,
		prefix + "usage.input_tokens_details.cached_tokens": onCached,
	}
}

// responseEvents covers the rest of a Responses stream.
var responseEvents = Fields{
	"response.id":         onID,
	"response.model":      onModel,
	"response.error.code": onErrorType,
	"type": func(r *Reply, v jsonpick.Value) {
		switch {
		case v.Is("response.function_call_arguments.delta"):
			OnToolCall(r, v)
		case bytes.HasSuffix(v.Raw, []byte(".delta")):
			r.SawOutput()
		case v.Is("error"):
			r.Failed = true
		}
	},
}

func onInput(r *Reply, v jsonpick.Value)  { SetCount(&r.Input, v) }
func onOutput(r *Reply, v jsonpick.Value) { SetCount(&r.Output, v) }
func onCached(r *Reply, v jsonpick.Value) { SetCount(&r.Cached, v) }

func onID(r *Reply, v jsonpick.Value) {
	if r.ID == "" && v.HasText() {
		r.ID = v.Text()
	}
}

func onModel(r *Reply, v jsonpick.Value) {
	if r.Model == "" && v.HasText() {
		r.Model = v.Text()
	}
}

// onError does not keep the message: engines quote the request in it.
func onError(r *Reply, v jsonpick.Value) {
	r.Failed = r.Failed || v.Kind == jsonpick.Object || v.HasText()
}

func onErrorType(r *Reply, v jsonpick.Value) {
	if v.HasText() {
		r.ErrorType = code(v)
	}
}
