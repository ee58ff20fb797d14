package ollama

import (
	"strings"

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
		totalNS:              func(r *reply.Reply, _ jsonpick.Value) { r.Engine = Name },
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
		"done_reason":              reply.OnFinishReason,
		"prompt_eval_count":        func(r *reply.Reply, v jsonpick.Value) { reply.SetCount(&r.Input, v) },
		"prompt_eval_cached_count": func(r *reply.Reply, v jsonpick.Value) { reply.SetCount(&r.Cached, v) },
		"eval_count":               func(r *reply.Reply, v jsonpick.Value) { reply.SetCount(&r.Output, v) },
	},
	Keep:      append([]string{totalNS, loadNS, prefillNS, decodeNS, prefillMS, decodeMS}, thinkingFields...),
	KeepAsked: formatFields,
	Correct:   correct,
	Place:     placeReply,
	Lacks: []*metric.Def{
		metric.RequestDuration, metric.TimeToFirstToken, metric.TimePerOutputToken, metric.InterTokenLatency,
		metric.EnginePhaseDuration, metric.RequestsFinished, metric.TokensInput, metric.TokensOutput, metric.TokensCached,
	},
}

func correct(x *reply.Exchange) {
	b := &x.Body
	// Each model has a scheduler of its own, and the tag may be left out.
	x.Worker = strings.TrimSuffix(x.Model(), ":latest")
	// /v1/responses says that no token was cached, whatever happened.
	b.Cached.Known = b.Cached.Value > 0
	// When the runner gives up, as on a token that repeats, a unary reply is a 200 that is not done.
	if (x.Route == "/api/chat" || x.Route == "/api/generate") && b.Ended == 0 {
		b.Whole = false
	}
}
