package llamacpp

import (
	"time"

	"github.com/phasetree/phasetree/internal/base/jsonpick"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/reply"
	"github.com/phasetree/phasetree/internal/model/metric"
)

var replies = engine.Replies{
	HangsUp: true, // after each stream
	Endpoints: map[string]string{
		"/completion": reply.TextCompletion,
		"/infill":     reply.TextCompletion,
		"/embedding":  reply.Embeddings,
	},
	Fields: reply.Fields{
		"content":   reply.OnText,
		"stop_type": onStopType,
		"stop": func(r *reply.Reply, v jsonpick.Value) {
			if v.Is("true") {
				r.Generations++
				r.Done()
			}
		},

		// With timings_per_token every event has these, and the last is right.
		"timings.prompt_ms":    func(r *reply.Reply, v jsonpick.Value) { r.Stated.Set(&r.Stated.Prefill, v, time.Millisecond) },
		"timings.predicted_ms": func(r *reply.Reply, v jsonpick.Value) { r.Stated.Set(&r.Stated.Decode, v, time.Millisecond) },
		"timings.prompt_n":     func(r *reply.Reply, v jsonpick.Value) { reply.SetCount(&r.Stated.Computed, v) },
		"timings.cache_n":      func(r *reply.Reply, v jsonpick.Value) { reply.SetCount(&r.Stated.Reused, v) },
		"timings.predicted_n":  func(r *reply.Reply, v jsonpick.Value) { reply.SetCount(&r.Stated.Generated, v) },
	},
	Selector: "response_fields",
	// Its page counts tokens, but has no histogram and no count of requests.
	Lacks: []*metric.Def{
		metric.RequestDuration, metric.TimeToFirstToken, metric.TimePerOutputToken, metric.InterTokenLatency,
		metric.EnginePhaseDuration, metric.RequestsFinished,
	},
}

// onStopType uses the words of the engine's own OpenAI-style endpoints.
func onStopType(r *reply.Reply, v jsonpick.Value) {
	switch {
	case v.Is("limit"):
		r.Finish("length")
	case v.Is("eos"), v.Is("word"):
		r.Finish("stop")
	}
}
