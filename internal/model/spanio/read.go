package spanio

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// maxPhases is more than any engine gives one request.
const maxPhases = 512

// Request is a request span with its phases, which are sorted by their start.
type Request struct {
	phase.Request
	Key  Key
	Name string
	// Error is the request span's error.type. Its status is no guide: an engine may
	// set it for an attempt that it then made good.
	Error string
	// Pair is the same for the two legs of a request; zero if nothing says. See Gatherer.PairOf.
	Pair uint64

	hasSpan bool
	since   time.Time
}

// Unexplained is the time that lies in no phase.
func (r *Request) Unexplained() time.Duration { return max(0, r.Duration()-phase.Covered(r.Phases)) }

// Marks are our attributes on a request, phase or cause span.
type Marks struct {
	Engine, Model, Worker   string
	Role                    phase.Role
	IsPhase, IsCause, Probe bool
	// TTFT and TPOT are the request's, or zero. Its last phase may repeat them.
	TTFT, TPOT time.Duration
	// Phase is set if IsPhase is.
	Phase phase.Phase
}

// MarksOf reports false for a span that is none of those, or
// whose times are impossible.
func MarksOf(span ptrace.Span) (m Marks, ok bool) {
	known, p := true, &m.Phase
	for key, value := range span.Attributes().All() {
		switch key {
		case attr.Cause:
			m.IsCause = true
		case attr.Engine, attr.CauseEngine:
			m.Engine = Text(value)
		case attr.Model:
			m.Model = Text(value)
		case attr.Worker:
			m.Worker = Text(value)
		case attr.Role:
			m.Role, _ = phase.ParseRole(value.Str())
		case attr.TTFT:
			m.TTFT = seconds(value)
		case attr.TPOT:
			m.TPOT = seconds(value)
		case attr.Probe:
			m.Probe = value.Bool()
		case attr.Phase:
			m.IsPhase = true
			p.Kind, known = phase.ParseKind(value.Str())
		case attr.Timing:
			p.Timing = phase.ParseTiming(value.Str())
		case attr.Sequence:
			p.Sequence = uint8(value.Int())
		case attr.Note:
			p.Unplaced = value.Str() == UnplacedNote
		case attr.ErrorType:
			p.Ending = endingOf(value.Str())
		}
	}
	p.Interval = IntervalOf(span)
	if p.Kind == phase.Queue && span.Name() == phase.DecodeQueue.SpanName() {
		p.Kind = phase.DecodeQueue
	}
	return m, m.Engine != "" && known && Timed(span)
}

// endingOf reads an error.type, which may be the engine's own.
func endingOf(errorType string) phase.Ending {
	switch errorType {
	case "":
		return phase.Completed
	case phase.Aborted.String():
		return phase.Aborted
	default:
		return phase.Failed
	}
}

// Read takes in the request's own span, or one of its phases. A repeat changes nothing.
func (r *Request) Read(span ptrace.Span, m *Marks) {
	// Late phases may know more than their request span did when it left.
	r.Engine, r.Probe = m.Engine, r.Probe || m.Probe
	r.Model, r.Role, r.Worker = cmp.Or(m.Model, r.Model), cmp.Or(m.Role, r.Role), cmp.Or(m.Worker, r.Worker)
	r.Ending = cmp.Or(r.Ending, m.Phase.Ending)
	r.ToFirstToken, r.PerToken = cmp.Or(m.TTFT, r.ToFirstToken), cmp.Or(m.TPOT, r.PerToken)
	if !m.IsPhase {
		r.describe(span)
		return
	}
	if len(r.Phases) >= maxPhases || slices.Contains(r.Phases, m.Phase) {
		return
	}
	r.Phases = append(slices.Grow(r.Phases, 3), m.Phase)
	if links := span.Links(); links.Len() > 0 {
		r.Partner = phase.Link{Trace: links.At(0).TraceID(), Span: links.At(0).SpanID()}
	}
	// Each decode phase repeats them all.
	if len(r.Retractions) == 0 {
		r.Retractions = appendRetractions(nil, span)
	}
	if m.Phase.Ending != phase.Completed {
		r.Failure = Short(span.Status().Message())
	}
}

func (r *Request) describe(span ptrace.Span) {
	r.hasSpan, r.Name, r.Interval = true, Short(span.Name()), IntervalOf(span)
	for key, value := range span.Attributes().All() {
		switch key {
		case attr.RequestID:
			r.ID = Text(value)
		case attr.ResponseID:
			r.ReplyID = Text(value)
		case attr.Note:
			r.Note = Text(value)
		case attr.ErrorType:
			r.Error = Text(value)
		case attr.InputTokens:
			r.InputTokens = Count(value)
		case attr.CachedTokens:
			r.CachedTokens = Count(value)
		case attr.OutputTokens:
			r.OutputTokens = Count(value)
		}
	}
}
