package tgi

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// sequence is what lies below one schedule span, whatever its length.
type sequence struct {
	Queued phase.Interval
	// Began is the start of the earliest step.
	Began pcommon.Timestamp
	// Tokens runs from the first token to the last.
	Tokens              phase.Interval
	FirstStep, LastStep pcommon.SpanID
	Failed              bool
}

// step is an infer span and the tokens that it sent. A token names only its
// step, and the step its sequence, so whichever comes first waits for the other.
type step struct {
	Schedule    pcommon.SpanID
	First, Last pcommon.Timestamp // 0 with no token
	Failed      bool
}

func (s *step) merge(other step) {
	if s.First == 0 || other.First != 0 && other.First < s.First {
		s.First = other.First
	}
	s.Last, s.Failed = max(s.Last, other.Last), s.Failed || other.Failed
}

// noteToken reports whether the span shows a failure, and so must stay.
func (rd *reader) noteToken(span ptrace.Span, token step) bool {
	key := spanio.ParentKey(span)
	s := rd.placed.Get(key)
	if s == nil {
		rd.unplaced.Edit(key).merge(token)
		return token.Failed
	}
	if token.Failed && rd.options.DropDetail {
		span.SetParentSpanID(s.Schedule) // Its step may be gone.
	}
	s.merge(token)
	rd.place(key, *s, rd.sequences.Edit(key.With(s.Schedule)))
	return token.Failed
}

// noteStep reports whether the step is the parent of a failure.
func (rd *reader) noteStep(span ptrace.Span) bool {
	key, s := spanio.KeyOf(span), step{Schedule: span.ParentSpanID()}
	if early := rd.unplaced.Get(key); early != nil {
		s.merge(*early)
		rd.unplaced.Delete(key)
	}
	if again := rd.placed.Get(key); again != nil {
		s.merge(*again)
	}
	q := rd.sequences.Edit(spanio.ParentKey(span))
	if q.Began == 0 || span.StartTimestamp() < q.Began {
		q.Began = span.StartTimestamp()
	}
	rd.place(key, s, q)
	return s.Failed
}

// place adds a step to its sequence. Of the steps with tokens only the first
// and the last are remembered, since a step can send a second token.
func (rd *reader) place(key spanio.Key, s step, q *sequence) {
	q.Failed = q.Failed || s.Failed
	if s.First == 0 {
		*rd.placed.Edit(key) = s
		return
	}
	touched := [...]pcommon.SpanID{q.FirstStep, q.LastStep, key.Span}
	if q.Tokens.Start == 0 || s.First < q.Tokens.Start {
		q.Tokens.Start, q.FirstStep = s.First, key.Span
	}
	if s.Last > q.Tokens.End {
		q.Tokens.End, q.LastStep = s.Last, key.Span
	}
	for _, id := range touched {
		if id != q.FirstStep && id != q.LastStep {
			rd.placed.Delete(key.With(id))
		}
	}
	if s.Failed || key.Span == q.FirstStep || key.Span == q.LastStep {
		*rd.placed.Edit(key) = s
	}
}
