package reply

import (
	"cmp"
	"fmt"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
)

const (
	// noise is the time that parsing, tokenizing and delivery may take.
	noise = 50 * time.Millisecond
	// minID is the length below which an id is too short to tell requests apart.
	minID = 16
)

// Placement is an exchange with its phases.
type Placement struct {
	phase.Request
	Outcome Outcome
	// FirstToken is zero if the reply does not show when that was.
	FirstToken pcommon.Timestamp
}

// Place finds the phases of an exchange with the named engine.
func Place(x *Exchange, engine string) Placement {
	b := &x.Body
	p := Placement{Outcome: x.Outcome(), Request: phase.Request{
		Interval: x.Interval,
		Engine:   engine,
		// A server may answer with its one model, whichever was asked for.
		Model:       cmp.Or(b.Model, x.RequestedModel),
		InputTokens: b.Input, OutputTokens: b.Output, CachedTokens: b.Cached,
	}}
	p.Cause = p.Outcome.Cause
	if len(b.ID) >= minID {
		p.ID = b.ID
	}
	switch {
	case b.Errand == LoadOnly:
		p.Add(phase.Load, phase.Estimated, x.Start, b.Began)
	case b.Errand == UnloadOnly:
		p.Note = "the call only unloaded the model"
	case p.Outcome.Ending != phase.Completed && (!b.Streamed || b.FirstOutput == 0):
		p.Note = "it ended before any output, so its phase is not known"
	case !b.Understood:
		p.Note = "the reply is compressed, or in a format that is not known"
	case p.fromStated(x):
	case b.Streamed && b.FirstOutput != 0:
		p.fromStream(x)
	case p.Note != "":
	case b.Generations > 1:
		p.Note = "the reply holds several generations and does not time each"
	case x.Operation == Embeddings:
		p.Note = "this endpoint states no timings for embeddings"
	case b.Streamed:
		p.Note = "the stream holds no output and states no timings"
	default:
		p.Note = "the reply states no timings; a streamed one would show its first token"
	}
	p.EndIn(phase.Decode, p.Outcome.Ending)
	return p
}

// lastToken is when the generation ended, as nearly as the reply shows.
func (x *Exchange) lastToken() pcommon.Timestamp {
	switch b := &x.Body; {
	case !b.Streamed:
		// Not the reply's end: a client may be slow to take a large one.
		return b.Began
	case b.Whole:
		return max(b.Ended, b.LastOutput)
	}
	return x.End
}

// fromStated places the engine's own durations, and reports whether it could.
func (p *Placement) fromStated(x *Exchange) bool {
	b, s := &x.Body, &x.Body.Stated
	embedding := x.Operation == Embeddings && s.Total > 0
	if s.Invalid {
		return p.refuse(phase.Invalid)
	}
	if b.Generations > 1 || (s.Prefill == 0 && !embedding) {
		return false
	}

	if s.Decode == 0 && b.Output.Value > 1 && !b.Streamed {
		return false // The decode would pass for a queue.
	}

	// The first token came no later than the stream showed it, nor later than
	// the stated decode allows: a tool-call parser may hold output back.
	last := x.lastToken()
	first, seen := phase.After(last, -s.Decode), false
	if b.Streamed && b.FirstOutput != 0 {
		seen = phase.Between(first, b.FirstOutput) < noise
		first = min(first, b.FirstOutput)
	}
	loaded, scheduled := phase.After(x.Start, s.Load), phase.After(first, -s.Prefill)
	if phase.Between(loaded, scheduled) < -phase.Jitter {
		return p.refuse(phase.TooLarge)
	}
	// A slow upload is no queue.
	ready := min(max(loaded, x.Uploaded), max(loaded, scheduled))

	p.Add(phase.Load, phase.Derived, x.Start, loaded)
	p.FirstToken = max(first, x.Start)
	switch remainder := phase.Between(ready, scheduled); {
	case embedding:
		p.FirstToken = 0
		p.Add(phase.Prefill, phase.Estimated, ready, min(last, phase.After(x.Start, s.Total)))
		p.Note = "prefill includes any wait for a slot"
		return true
	case seen || !s.StepsOnly:
		p.Add(phase.Queue, phase.Estimated, ready, scheduled)
	case remainder > x.betweenSteps():
		p.Add(phase.Queue, phase.Estimated, ready, scheduled)
		p.Note = "the queue is an upper bound: it includes the work between decode steps"
	default:
		scheduled = ready
		p.FirstToken = min(first, phase.After(ready, s.Prefill))
	}
	p.Add(phase.Prefill, phase.Derived, scheduled, p.FirstToken)
	if !b.Whole || !b.Output.Known || b.Output.Value > 1 {
		p.Add(phase.Decode, phase.Derived, first, last)
	}
	if open := phase.Between(p.FirstToken, first); open > noise {
		p.Note = fmt.Sprintf("%v is in no stated timing: work between decode steps, or a short wait", open.Round(time.Millisecond))
		if x.Crowded {
			p.FirstToken = 0
		}
	}
	return true
}

// betweenSteps is the most time that sampling and the like are believed to take.
// Only a remainder beyond it is a queue. It was under a tenth of the decode on a
// CPU, but a fast GPU with a grammar to follow can spend more on it than on the
// steps, so a call that had no company needs far stronger evidence.
func (x *Exchange) betweenSteps() time.Duration {
	decode, tokens := x.Body.Stated.Decode, time.Duration(min(x.Body.Output.Value, 1<<30))
	if x.Crowded {
		return noise + decode/4 + tokens*time.Millisecond
	}
	return 10*noise + 2*decode + tokens*10*time.Millisecond
}

func (p *Placement) refuse(reason phase.Reason) bool {
	p.Skip(reason)
	p.Note = "the timings that the reply states are impossible, and were not used"
	return false
}

// fromStream places what a stream shows by itself.
func (p *Placement) fromStream(x *Exchange) {
	b := &x.Body
	sent, last := max(x.Start, min(x.Uploaded, b.FirstOutput)), x.lastToken()
	atOnce := phase.Between(b.FirstOutput, b.LastOutput) < phase.Jitter
	if b.Whole && atOnce && (b.toolCall || b.Output.Value > 1) {
		p.Add(phase.Inference, phase.Estimated, sent, last)
		p.Note = cmp.Or(p.Note, "the output came all at once, so waiting, prefill and decode cannot be told apart")
		return
	}
	p.FirstToken = b.FirstOutput
	p.Add(phase.Prefill, phase.Estimated, sent, b.FirstOutput)
	timing, note := phase.Derived, "the reply states no timings, so prefill includes any queue or model load"
	if b.Generations > 1 {
		timing, note = phase.Estimated, "several generations: prefill includes any queue, and decode the prefill of the others"
	}
	p.Add(phase.Decode, timing, b.FirstOutput, last)
	p.Note = cmp.Or(p.Note, note)
}
