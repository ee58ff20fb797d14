package reply

import (
	"github.com/phasetree/phasetree/internal/base/jsonpick"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// anthropicUsage holds the counts that the Messages API keeps apart.
type anthropicUsage struct {
	// announced is the input count of message_start, which may be a guess.
	announced phase.Count
	// The API's input count leaves out what was read from or written to a cache.
	read, written phase.Count
}

// anthropic covers what the Messages API does not share with OpenAI's.
var anthropic = Fields{
	"message.id":         onID,
	"message.model":      onModel,
	"stop_reason":        OnFinishReason,
	"delta.stop_reason":  OnFinishReason,
	"delta.text":         OnText,
	"delta.thinking":     OnText,
	"delta.partial_json": OnToolCall,
	"type": func(r *Reply, v jsonpick.Value) {
		if v.Is("message_stop") {
			r.Done()
		}
	},

	"message.usage.input_tokens":                func(r *Reply, v jsonpick.Value) { SetCount(&r.anthropic.announced, v) },
	"message.usage.cache_read_input_tokens":     onCacheRead,
	"message.usage.cache_creation_input_tokens": onCacheWritten,
	"usage.cache_read_input_tokens":             onCacheRead,
	"usage.cache_creation_input_tokens":         onCacheWritten,
}

func onCacheRead(r *Reply, v jsonpick.Value)    { SetCount(&r.anthropic.read, v) }
func onCacheWritten(r *Reply, v jsonpick.Value) { SetCount(&r.anthropic.written, v) }

// apply restates the counts as the GenAI conventions define them.
func (u anthropicUsage) apply(r *Reply) {
	// An announced count stands only if the stream had its chance to correct it.
	if !r.Input.Known && r.Ended != 0 {
		r.Input = u.announced
	}
	if r.Input.Known {
		r.Input.Value += u.read.Value + u.written.Value
	}
	if u.read.Known {
		r.Cached = u.read
	}
}
