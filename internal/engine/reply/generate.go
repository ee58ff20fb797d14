package reply

import (
	"github.com/phasetree/phasetree/internal/base/jsonpick"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// generate covers /generate, a format that several engines serve. A reply holds
// one object, or one run of events, for each generation.
var generate = Fields{
	"output_ids": func(r *Reply, v jsonpick.Value) {
		if !v.Is("null") {
			r.SawOutput()
		}
	},
	"meta_info.id": func(r *Reply, v jsonpick.Value) {
		if r.ID != "" && !v.Is(r.ID) && v.Text() != r.ID {
			r.Generations = max(r.Generations, 2, min(len(r.FinishReasons)+1, maxFinishReasons))
		}
		onID(r, v)
	},
	"meta_info.finish_reason.type": func(r *Reply, v jsonpick.Value) {
		OnFinishReason(r, v)
		r.Generations = max(r.Generations, len(r.FinishReasons))
	},
	// An abort that has a status is the engine's own refusal or failure.
	"meta_info.finish_reason.status_code": func(r *Reply, v jsonpick.Value) {
		if status, ok := v.Number(); ok && status >= 400 && status < 600 {
			r.Failed, r.ErrorType = true, string(v.Raw)
		}
	},
	"meta_info.prompt_tokens":     ofOnlyGeneration(func(r *Reply) *phase.Count { return &r.Input }),
	"meta_info.completion_tokens": ofOnlyGeneration(func(r *Reply) *phase.Count { return &r.Output }),
	"meta_info.cached_tokens":     ofOnlyGeneration(func(r *Reply) *phase.Count { return &r.Cached }),
}

// ofOnlyGeneration reads a count that is the call's only if it has one generation.
func ofOnlyGeneration(count func(*Reply) *phase.Count) func(*Reply, jsonpick.Value) {
	return func(r *Reply, v jsonpick.Value) {
		if r.Generations > 1 {
			*count(r) = phase.Count{}
		} else {
			SetCount(count(r), v)
		}
	}
}
