package reply

import (
	"cmp"
	"net/http"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
)

// Overhead is the time that parsing, tokenizing and delivery may take.
const Overhead = 50 * time.Millisecond

// Placement is an exchange with its phases.
type Placement struct {
	phase.Request
	Outcome Outcome
	// FirstToken is zero if the reply does not show when that was.
	FirstToken pcommon.Timestamp
	// LoadOnly is set if the call only loaded or unloaded a model.
	LoadOnly bool
}

// Placer places the timings that an engine states, and reports whether it could.
type Placer func(*Exchange, *Placement) bool

// Place finds the phases of an exchange: by stated, which may be nil, or else by
// what a stream shows.
func Place(x *Exchange, stated Placer) Placement {
	b, outcome := &x.Body, x.Outcome()
	p := Placement{Outcome: outcome, Request: phase.Request{
		Interval: x.Interval,
		ID:       b.ID, Model: x.Model(), Worker: x.Worker,
		InputTokens: b.Input, OutputTokens: b.Output, CachedTokens: b.Cached,
		Ending: outcome.Ending, Failure: outcome.Failure,
	}}
	streamedOutput := b.Streamed && b.FirstOutput != 0
	switch {
	case x.Status < http.StatusMultipleChoices && (b.Whole || streamedOutput) && stated != nil && stated(x, &p):
	case p.Ending != phase.Completed && !streamedOutput:
		p.Note = "it ended before any output, so its phase is not known"
	case !b.Understood:
		p.Note = "the reply is compressed, or in a format that is not known"
	case streamedOutput:
		p.FromStream(x, x.Start)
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
	p.EndIn(phase.Decode, p.Ending)
	if p.FirstToken != 0 {
		p.ToFirstToken = phase.Between(p.Start, p.FirstToken)
	}
	return p
}

// Refuse records that the stated timings are impossible. It returns false, as a Placer then does.
func (p *Placement) Refuse(reason phase.Reason) bool {
	p.Skip(reason)
	p.Note = "the timings that the reply states are impossible, and were not used"
	return false
}

// FromStream places what a stream shows by itself, after the given time.
func (p *Placement) FromStream(x *Exchange, after pcommon.Timestamp) {
	b := &x.Body
	sent, last := x.ReadyBetween(after, b.FirstOutput), x.LastToken()
	atOnce := phase.Between(b.FirstOutput, b.LastOutput) < phase.Jitter
	if b.Whole && atOnce && (b.toolCall || p.OutputTokens.Value > 1) {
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
