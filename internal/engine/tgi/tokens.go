package tgi

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// sequence is what lies below one schedule span, whatever its length.
type sequence struct {
	queued phase.Interval
	// began is the start of the earliest step.
	began pcommon.Timestamp
	// tokens runs from the first token to the last.
	tokens              phase.Interval
	firstStep, lastStep pcommon.SpanID
	failed              bool
}

// step is an infer span and the tokens that it sent. A token names only its
// step, and the step its sequence, so whichever comes first waits for the other.
type step struct {
	schedule    pcommon.SpanID
	first, last pcommon.Timestamp // 0 with no token
	failed      bool
}

func (s *step) merge(other step) {
	if s.first == 0 || other.first != 0 && other.first < s.first {
		s.first = other.first
	}
	s.last, s.failed = max(s.last, other.last), s.failed || other.failed
}

// noteToken reports whether the span shows a failure, and so must stay.
func (rd *reader) noteToken(span ptrace.Span, token step) bool {
	key := spanio.ParentKey(span)
	s := rd.placed.Get(key)
	if s == nil {
		rd.unplaced.Edit(key).merge(token)
		return token.failed
	}
	if token.failed && rd.options.DropDetail {
		span.SetParentSpanID(s.schedule) // Its step may be gone.
	}
	s.merge(token)
	rd.place(key, *s, rd.sequences.Edit(key.With(s.schedule)))
	return token.failed
}

// noteStep reports whether the step is the parent of a failure.
func (rd *reader) noteStep(span ptrace.Span) bool {
	key, s := spanio.KeyOf(span), step{schedule: span.ParentSpanID()}
	if early := rd.unplaced.Get(key); early != nil {
		s.merge(*early)
		rd.unplaced.Delete(key)
	}
	if again := rd.placed.Get(key); again != nil {
		s.merge(*again)
	}
	q := rd.sequences.Edit(spanio.ParentKey(span))
	if q.began == 0 || span.StartTimestamp() < q.began {
		q.began = span.StartTimestamp()
	}
	rd.place(key, s, q)
	return s.failed
}

// place adds a step to its sequence. Of the steps with tokens only the first
// and the last are remembered, since a step can send a second token.
func (rd *reader) place(key spanio.Key, s step, q *sequence) {
	q.failed = q.failed || s.failed
	if s.first == 0 {
		*rd.placed.Edit(key) = s
		return
	}
	touched := [...]pcommon.SpanID{q.firstStep, q.lastStep, key.Span}
	if q.tokens.Start == 0 || s.first < q.tokens.Start {
		q.tokens.Start, q.firstStep = s.first, key.Span
	}
	if s.last > q.tokens.End {
		q.tokens.End, q.lastStep = s.last, key.Span
	}
	for _, id := range touched {
		if id != q.firstStep && id != q.lastStep {
			rd.placed.Delete(key.With(id))
		}
	}
	if s.failed || key.Span == q.firstStep || key.Span == q.lastStep {
		*rd.placed.Edit(key) = s
	}
}
