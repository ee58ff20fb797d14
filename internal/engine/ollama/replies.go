package ollama

import (
	"time"

	"github.com/phasetree/phasetree/internal/base/jsonpick"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/reply"
	"github.com/phasetree/phasetree/internal/model/metric"
)

var replies = engine.Replies{
	Endpoints: map[string]string{
		"/api/chat":       reply.Chat,
		"/api/generate":   reply.TextCompletion,
		"/api/embed":      reply.Embeddings,
		"/api/embeddings": reply.Embeddings,
	},
	Fields: reply.Fields{
		"system_fingerprint": func(r *reply.Reply, v jsonpick.Value) {
			if v.Is("fp_ollama") {
				r.Engine = Name
			}
		},
		"response":           reply.OnText,
		"thinking":           reply.OnText,
		"message.content":    reply.OnText,
		"message.thinking":   reply.OnText,
		"message.tool_calls": reply.OnToolCall,
		"done": func(r *reply.Reply, v jsonpick.Value) {
			if v.Is("true") {
				r.Done()
			}
		},
		"done_reason": onDoneReason,

		"total_duration": func(r *reply.Reply, v jsonpick.Value) {
			r.Engine = Name
			r.Stated.Set(&r.Stated.Total, v, time.Nanosecond)
			r.Stated.StepsOnly = true
		},
		"load_duration":            func(r *reply.Reply, v jsonpick.Value) { r.Stated.Set(&r.Stated.Load, v, time.Nanosecond) },
		"prompt_eval_duration":     func(r *reply.Reply, v jsonpick.Value) { r.Stated.Set(&r.Stated.Prefill, v, time.Nanosecond) },
		"eval_duration":            func(r *reply.Reply, v jsonpick.Value) { r.Stated.Set(&r.Stated.Decode, v, time.Nanosecond) },
		"prompt_eval_count":        func(r *reply.Reply, v jsonpick.Value) { reply.SetCount(&r.Input, v) },
		"prompt_eval_cached_count": func(r *reply.Reply, v jsonpick.Value) { reply.SetCount(&r.Cached, v) },
		"eval_count":               func(r *reply.Reply, v jsonpick.Value) { reply.SetCount(&r.Output, v) },
	},
	// /v1/responses says that no token was cached, whatever happened.
	Correct: func(r *reply.Reply) { r.Cached.Known = r.Cached.Value > 0 },
	Lacks: []*metric.Def{
		metric.RequestDuration, metric.TimeToFirstToken, metric.TimePerOutputToken, metric.InterTokenLatency,
		metric.EnginePhaseDuration, metric.RequestsFinished, metric.TokensInput, metric.TokensOutput, metric.TokensCached,
	},
}

func onDoneReason(r *reply.Reply, v jsonpick.Value) {
	reply.OnFinishReason(r, v)
	switch {
	case v.Is("load"):
		r.Errand = reply.LoadOnly
	case v.Is("unload"):
		r.Errand = reply.UnloadOnly
	}
}
