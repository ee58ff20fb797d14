package llamacpp

import (
	"cmp"
	"fmt"
	"time"

	"github.com/phasetree/phasetree/internal/base/jsonpick"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/reply"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// With timings_per_token every event has these, and the last is right.
const (
	prefillMS = "timings.prompt_ms"
	decodeMS  = "timings.predicted_ms"
	computed  = "timings.prompt_n"
	reused    = "timings.cache_n"
	generated = "timings.predicted_n"
)

// chosenFields is the request field with which a client picks those of the reply.
const chosenFields = "response_fields"

var replies = engine.Replies{
	ClosesConnections: true, // after each stream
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
	},
	Keep:      []string{prefillMS, decodeMS, computed, reused, generated},
	KeepAsked: []string{chosenFields},
	Correct:   func(x *reply.Exchange) { x.NoEndMark = x.Asked.Has(chosenFields) },
	Place:     placeReply,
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

func placeReply(x *reply.Exchange, p *reply.Placement) bool {
	countTokens(&x.Body, &p.Request)
	g, ok := engine.GenerationOf(x, p, engine.Stated{}, engine.StatedAt(x, prefillMS, time.Millisecond), engine.StatedAt(x, decodeMS, time.Millisecond))
	if !ok {
		return false
	}
	// No timing covers the wait for a slot, nor the load of a model by a router or
	// a server that slept. Only another call under way speaks for the first.
	ready := x.ReadyBetween(x.Start, g.Scheduled)
	if wait := phase.Between(ready, g.Scheduled); x.Concurrent || wait <= reply.Overhead {
		p.Add(phase.Queue, phase.Estimated, ready, g.Scheduled)
	} else {
		p.Note = fmt.Sprintf("%v before prefill is in no stated timing: a model load, tokenizing, or a wait behind calls that bypass the proxy", wait.Round(time.Millisecond))
	}
	g.AddTo(p, phase.Derived)
	return true
}

// countTokens fills in the counts of a reply that has no usage.
func countTokens(b *reply.Body, r *phase.Request) {
	if b.Generations > 1 && b.Values.Has(generated) {
		// The server counts only one of several generations, even in the usage.
		r.InputTokens, r.OutputTokens, r.CachedTokens = phase.Count{}, phase.Count{}, phase.Count{}
		return
	}
	if n := b.Values.Count(computed); n.Known && !r.InputTokens.Known {
		r.InputTokens = phase.CountOf(n.Value + b.Values.Count(reused).Value)
	}
	r.OutputTokens = cmp.Or(r.OutputTokens, b.Values.Count(generated))
	r.CachedTokens = cmp.Or(r.CachedTokens, b.Values.Count(reused))
}
