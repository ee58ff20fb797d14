package ollama

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/reply"
	"github.com/phasetree/phasetree/internal/model/phase"
)

const (
	totalNS   = "total_duration"
	loadNS    = "load_duration"
	prefillNS = "prompt_eval_duration"
	decodeNS  = "eval_duration"
	// On /v1, where no load time is stated.
	prefillMS = "timings.prompt_ms"
	decodeMS  = "timings.predicted_ms"
)

// A chat that asks for a format and gets thinking has run twice: freely until
// the thinking ended, and then under the format.
var (
	formatFields   = []string{"format", "response_format"}
	thinkingFields = []string{"message.thinking", "choices.message.reasoning", "choices.delta.reasoning"}
)

func placeReply(x *reply.Exchange, p *reply.Placement) bool {
	b := &x.Body
	switch {
	case slices.Contains(b.FinishReasons, "load"):
		p.LoadOnly = true
		p.Add(phase.Load, phase.Estimated, x.Start, b.Began)
		return true
	case slices.Contains(b.FinishReasons, "unload"):
		p.LoadOnly, p.Note = true, "the call only unloaded the model"
		return true
	case b.Values.Has(totalNS, prefillNS):
		return placeNative(x, p)
	}
	return !ranTwice(x) && placeOpenAI(x, p)
}

func ranTwice(x *reply.Exchange) bool {
	return x.Asked.Has(formatFields...) && x.Body.Values.Has(thinkingFields...)
}

func placeNative(x *reply.Exchange, p *reply.Placement) bool {
	total, load := engine.StatedAt(x, totalNS, time.Nanosecond), engine.StatedAt(x, loadNS, time.Nanosecond)
	loaded, last := phase.After(x.Start, load.Value), x.LastToken()
	switch {
	case !load.OK && !load.Absent():
		return p.Refuse(load.Why)
	case x.Operation == reply.Embeddings:
		if !total.OK {
			return p.Refuse(total.Why)
		}
		end := min(last, phase.After(x.Start, total.Value))
		p.Add(phase.Load, phase.Derived, x.Start, loaded)
		p.Add(phase.Prefill, phase.Estimated, x.ReadyBetween(loaded, end), end)
		p.Note = "prefill includes any wait for a slot"
		return true
	case ranTwice(x):
		p.Add(phase.Load, phase.Derived, x.Start, loaded)
		p.Note = "thinking with a format takes two runs, and Ollama may time and count only the second"
		if !x.Body.Streamed {
			p.Add(phase.Inference, phase.Estimated, x.ReadyBetween(loaded, last), last)
			return true
		}
		p.FromStream(x, loaded)
		if decode := p.Last(); decode != nil && decode.Kind == phase.Decode {
			decode.Timing = phase.Estimated // It holds the second run's prefill.
		}
		return true
	}

	decode := engine.StatedAt(x, decodeNS, time.Nanosecond)
	g, ok := engine.GenerationOf(x, p, load, engine.StatedAt(x, prefillNS, time.Nanosecond), decode)
	if !ok {
		return false
	}
	p.Add(phase.Load, phase.Derived, x.Start, loaded)
	ready := x.ReadyBetween(loaded, g.Scheduled)
	sawFirstToken := x.Body.Streamed && x.Body.FirstOutput != 0 && phase.Between(g.FirstToken, x.Body.FirstOutput) < reply.Overhead
	switch {
	case sawFirstToken || timesWholeDecode(x):
	case phase.Between(ready, g.Scheduled) > maxSampling(x, decode.Value):
		p.Note = "the queue is an upper bound: it includes the work between decode steps"
	default:
		placeWithoutQueue(x, p, g, ready)
		return true
	}
	p.Add(phase.Queue, phase.Estimated, ready, g.Scheduled)
	g.AddTo(p, phase.Derived)
	return true
}

// timesWholeDecode reports whether the server is 0.30 or later. Before that,
// eval_duration left out sampling and other work between steps.
func timesWholeDecode(x *reply.Exchange) bool {
	var about struct {
		Version string `json:"version"`
	}
	if json.Unmarshal(x.Get("/api/version"), &about) != nil {
		return false
	}
	var major, minor int
	_, err := fmt.Sscanf(about.Version, "%d.%d", &major, &minor)
	return err == nil && (major > 0 || minor >= 30)
}

// maxSampling is the most time that sampling and the like are believed to take.
// It was under a tenth of the decode on a CPU, but a fast GPU with a grammar to
// follow can spend more on it than on the steps, so a call that ran alone needs
// far stronger evidence of a queue.
func maxSampling(x *reply.Exchange, decode time.Duration) time.Duration {
	tokens := time.Duration(min(x.Body.Output.Value, 1<<30))
	if x.Concurrent {
		return reply.Overhead + decode/4 + tokens*time.Millisecond
	}
	return 10*reply.Overhead + 2*decode + tokens*10*time.Millisecond
}

// placeWithoutQueue starts the prefill at once, and leaves the untimed rest as a gap before decode.
func placeWithoutQueue(x *reply.Exchange, p *reply.Placement, g engine.Generation, ready pcommon.Timestamp) {
	gap := max(0, phase.Between(ready, g.Scheduled))
	p.FirstToken = max(x.Start, phase.After(g.FirstToken, -gap))
	p.Add(phase.Prefill, phase.Derived, ready, p.FirstToken)
	if !p.OutputTokens.Known || p.OutputTokens.Value > 1 {
		p.Add(phase.Decode, phase.Derived, g.FirstToken, g.LastToken)
	}
	if gap > reply.Overhead {
		p.Note = fmt.Sprintf("%v is in no stated timing: work between decode steps, or a short wait", gap.Round(time.Millisecond))
		if x.Concurrent {
			p.FirstToken = 0
		}
	}
}

// placeOpenAI claims no queue: Ollama loads models on demand, and /v1 does not say if it did.
func placeOpenAI(x *reply.Exchange, p *reply.Placement) bool {
	g, ok := engine.GenerationOf(x, p, engine.Stated{}, engine.StatedAt(x, prefillMS, time.Millisecond), engine.StatedAt(x, decodeMS, time.Millisecond))
	if !ok {
		return false
	}
	if wait := phase.Between(x.ReadyBetween(x.Start, g.Scheduled), g.Scheduled); wait > reply.Overhead {
		p.Note = fmt.Sprintf("%v before prefill is a model load or a queue; /api/chat and /api/generate say which", wait.Round(time.Millisecond))
	}
	g.AddTo(p, phase.Derived)
	return true
}
