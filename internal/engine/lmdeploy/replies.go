package lmdeploy

import (
	"github.com/phasetree/phasetree/internal/base/jsonpick"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/reply"
)

// Its page has every request metric, so the proxy makes none.
var replies = engine.Replies{
	Endpoints: map[string]string{"/generate": reply.TextCompletion},
	Fields: reply.Fields{
		"output_ids": func(r *reply.Reply, v jsonpick.Value) {
			if !v.Is("null") {
				r.SawOutput()
			}
		},
		"meta_info.finish_reason.type": reply.OnFinishReason,
		"meta_info.prompt_tokens":      func(r *reply.Reply, v jsonpick.Value) { reply.SetCount(&r.Input, v) },
		"meta_info.completion_tokens":  func(r *reply.Reply, v jsonpick.Value) { reply.SetCount(&r.Output, v) },
	},
}
