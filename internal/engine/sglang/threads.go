package sglang

import (
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

const (
	// autoClosed is the reason on a thread span that a destructor ended.
	autoClosed     = "have unclosed span, auto closed"
	maxRetractions = 16
	// longestRefusal is far more than tokenizing takes. A longer span may have lasted
	// through a call with n above 1 whose warm-up we have not seen.
	longestRefusal = time.Second
)

// scheduler is the thread span of a request's lowest rank. Every rank repeats
// the same slices, and any one of them tells the whole story.
type scheduler struct {
	phase.Interval
	// ID is empty until a thread span has come.
	ID        pcommon.SpanID
	Rank      [2]int64 // tensor, then pipeline
	Worker    string
	Ending    phase.Ending
	Failure   string
	Retracted []pcommon.Timestamp
	// Room is a decode leg's bootstrap_room, once its request span has come.
	Room string
}

// isFirstRank reports whether no other rank can take its place.
func (s *scheduler) isFirstRank() bool { return !s.ID.IsEmpty() && s.Rank == [2]int64{} }

func (s *scheduler) before(other *scheduler) bool {
	if order := slices.Compare(s.Rank[:], other.Rank[:]); order != 0 {
		return order < 0
	}
	return string(s.ID[:]) < string(other.ID[:])
}

// noteThread reports whether a thread span shows a true error.
func (rd *reader) noteThread(span ptrace.Span, label string) bool {
	if strings.HasSuffix(label, "Scheduler") {
		rd.noteScheduler(span)
		return spanio.Failed(span)
	}
	if !spanio.Failed(span) || spanio.TextOf(span.Attributes(), "reason") != autoClosed {
		return spanio.Failed(span)
	}
	// SGLang also leaves open the DP controller's span of every request at trace
	// level 1, and n-1 tokenizer spans of a call with n above 1.
	if !strings.Contains(label, "Tokenizer") || rd.warmUps.anyWithin(spanio.IntervalOf(span)) {
		return false
	}
	// Its request span is never sent, so it stands for the request.
	if spanio.IntervalOf(span).Duration() <= longestRefusal {
		spanio.Mark(span, &phase.Request{Engine: Name, Ending: phase.Failed, Note: "SGLang's API server refused it before it reached a scheduler"})
	}
	return true
}

func (rd *reader) noteScheduler(span ptrace.Span) {
	root, s := spanio.ParentKey(span), schedulerOf(span)
	best := rd.schedulers.Get(root)
	switch {
	case best == nil && rd.memory.IsSettled(root, s.Start):
		rd.forgetThread(root.With(s.ID))
		return
	case best == nil:
	case best.ID == s.ID:
		return
	case best.ID.IsEmpty() || s.before(best):
		s.Room = best.Room
		rd.forgetThread(root.With(best.ID))
	default:
		rd.forgetThread(root.With(s.ID))
		return
	}
	*rd.schedulers.Edit(root) = s
	rd.threads.Edit(root.With(s.ID)).Root = root.Span
	rd.shareWait(root)
}

func schedulerOf(span ptrace.Span) scheduler {
	s := scheduler{Interval: spanio.IntervalOf(span), ID: span.SpanID()}
	var reason string
	for key, value := range span.Attributes().All() {
		switch key {
		case "tp_rank":
			s.Rank[0] = value.Int()
		case "pp_rank":
			s.Rank[1] = value.Int()
		case "dp_rank":
			s.Worker = spanio.Short(value.AsString())
		case "reason", "message", "abort_info":
			reason = value.Str()
		}
	}
	if spanio.Failed(span) {
		s.Ending, s.Failure = endingOf(reason)
	}
	for _, event := range span.Events().All() {
		if event.Name() == "retract" && len(s.Retracted) < maxRetractions {
			s.Retracted = append(s.Retracted, event.Timestamp())
		}
	}
	return s
}

// endingOf reads a scheduler's reason. That is free text, which can quote a
// user's grammar or stop strings, so the cause is in words of our own.
func endingOf(reason string) (ending phase.Ending, cause string) {
	if reason == autoClosed || reason == "Aborted" || strings.Contains(reason, "Aborted by ") {
		return phase.Aborted, ""
	}
	for _, known := range [...]struct{ text, cause string }{
		{"queue is full", "queue full"},
		{"higher priority", "displaced by a higher priority"},
		{"timeout reached", "timeout"},
		{"bootstrap failed", "KV handshake failed"},
		{"transfer failed", "KV transfer failed"},
		{"Out of memory", "KV cache full"},
	} {
		if strings.Contains(reason, known.text) {
			return phase.Failed, known.cause
		}
	}
	return phase.Failed, ""
}

// warmUps holds the times of the latest prefix warm-ups. Each begins a call with
// n above 1, whose spans share no trace unless the caller gave one.
type warmUps struct {
	mu     sync.Mutex
	latest [256]phase.Interval
	next   int
}

func (w *warmUps) add(at phase.Interval) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest[w.next] = at
	w.next = (w.next + 1) % len(w.latest)
}

func (w *warmUps) anyWithin(call phase.Interval) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(w.latest[:], func(at phase.Interval) bool {
		return phase.Between(at.Start, call.Start) <= phase.Jitter && at.End <= call.End
	})
}
