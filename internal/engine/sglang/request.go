package sglang

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

const (
	// rankLag is how far a slice may outlast the request span and be cut to fit.
	// A scheduler is another process, perhaps on another host, and can be a step behind.
	rankLag = 50 * time.Millisecond
	// notableWait is well above what a scheduler takes between two steps.
	notableWait = 20 * time.Millisecond
)

// step is a stage and the phase that it gives.
type step struct {
	stage stage
	kind  phase.Kind
}

// paths lists what a request passes on each kind of server.
var paths = map[phase.Role][]step{
	phase.RoleUnified: {{waiting, phase.Queue}, {forward, phase.Prefill}, {decoding, phase.Decode}},
	phase.RolePrefill: {{bootstrap, phase.Queue}, {waiting, phase.Queue}, {forward, phase.Prefill}, {sending, phase.KVTransfer}},
	phase.RoleDecode:  {{bootstrap, phase.DecodeQueue}, {transferred, phase.KVWait}, {decodeWaiting, phase.DecodeQueue}, {decoding, phase.Decode}},
}

// request is a root span that waits for its scheduler's slices.
type request struct {
	reader *reader
	key    spanio.Key
	room   string
	old    bool // before v0.5.10
	// bare says that no scheduler's output reached it, so it states no model or tokens.
	bare bool
	// aborted and finished are what its finish reason says, if it has one.
	aborted, finished bool
	// The API server's own timing: from the start to the first token, from the
	// dispatch to the first token, and from that to the last.
	firstToken, prefill, decode engine.Stated
	// borrowed says that the slices may be those of another prompt of the call.
	borrowed bool
}

func (p *request) Resolve(r *phase.Request, last bool) bool {
	rd := p.reader
	if r.Role == phase.RoleDecode && p.room != "" {
		rd.schedulers.Edit(p.key).Room = p.room
		rd.shareWait(p.key)
	}
	if p.room != "" {
		r.Partner, _ = rd.legs.Peek(leg{p.room, r.Role != phase.RoleDecode})
	}
	var s scheduler
	var t thread
	if noted := rd.schedulers.Get(p.key); noted != nil && !noted.ID.IsEmpty() {
		s = *noted
		if noted := rd.threads.Get(p.key.With(s.ID)); noted != nil {
			t = *noted
		}
	} else if last && r.Role == phase.RoleDecode && !p.finished {
		s, t = p.adoptThread(r)
	}
	p.describe(r, &s, &t, last)

	if !last && (!s.isFirstRank() || slices.ContainsFunc(paths[r.Role], func(st step) bool { return !t.has(st.stage) })) {
		return false
	}
	retractions, ended := rd.retractionsOf(p.key, &s, &t)
	seen, settled := pcommon.Timestamp(0), true
	if t.has(sending) {
		seen, settled = p.cacheSeen(&t, last)
	}
	// A decode server records no second prefill, so there is no end to wait for.
	if !last && (!settled || !ended && r.Role != phase.RoleDecode) {
		return false
	}

	if s.ID.IsEmpty() {
		p.addFromRoot(r)
	} else {
		p.addFromSlices(r, &t, seen)
		p.showEnding(r, &s, &t)
		p.countLostSlices(r, &t)
		r.Retractions = retractions
		// One that was never picked again waited until it was given up.
		if n := len(retractions); n > 0 && p.bare && retractions[n-1].Duration() == 0 {
			retractions[n-1].End = max(retractions[n-1].Start, min(s.End, r.End))
		}
	}
	if !p.borrowed {
		rd.forgetThread(p.key.With(s.ID))
	}
	rd.schedulers.Delete(p.key)
	return true
}

// stateLatencies takes them from the root, which often leaves before the slices come.
// Releases that state no decode date an unstreamed first token wrongly.
func (p *request) stateLatencies(r *phase.Request) {
	first := p.firstToken.Within(r.Duration())
	if !first.OK || !p.decode.OK || r.OutputTokens.Value == 0 {
		return
	}
	r.ToFirstToken = first.Value
	if decode := p.decode.Within(r.Duration()); decode.OK && p.finished && r.OutputTokens.Value > 1 {
		r.PerToken = decode.Value / time.Duration(r.OutputTokens.Value-1)
	}
}

// describe says what is known so far of the request as a whole.
func (p *request) describe(r *phase.Request, s *scheduler, t *thread, last bool) {
	// Afresh each time, since a lower rank may have come that says otherwise.
	r.Worker, r.Failure, r.Ending, r.Probe = s.Worker, s.Failure, phase.Completed, strings.HasPrefix(r.ID, "HEALTH_CHECK")
	prefilled := max(t.Slices[forward].End, t.Slices[sending].End, t.Slices[transferred].End)
	unanswered := p.bare && !p.old && !s.ID.IsEmpty()
	switch {
	// A span that was left open is no abort if the request finished.
	case s.Ending == phase.Failed, s.Ending == phase.Aborted && !p.finished:
		r.Ending = s.Ending
	// Before the second token, SGLang also calls a failure an abort; the scheduler tells which.
	case p.aborted && (last || !s.ID.IsEmpty() || r.OutputTokens.Value > 1):
		r.Ending = phase.Aborted
	// The first root of a call with n above 1 gets the slices of its prefix warm-up.
	case unanswered && prefilled != 0 && phase.Between(prefilled, s.End) <= rankLag:
		r.Probe = true
	case unanswered && last && t.has(decoding):
		r.Ending = phase.Aborted
	}
}

// add adds a slice as a phase, if it came.
func (p *request) add(r *phase.Request, kind phase.Kind, timing phase.Timing, at phase.Interval) {
	if at.Start == 0 {
		return
	}
	// A client that leaves ends the request span, whatever the scheduler is doing.
	if at.End > r.End && (r.Ending != phase.Completed || phase.Between(r.End, at.End) <= rankLag) {
		at.End = max(r.End, at.Start)
	}
	if p.borrowed {
		timing = phase.Estimated
	}
	r.Add(kind, timing, at.Start, at.End)
}

func (p *request) addFromSlices(r *phase.Request, t *thread, cacheSeen pcommon.Timestamp) {
	if r.Role == phase.RoleDecode {
		p.add(r, phase.DecodeQueue, phase.Measured, t.Slices[bootstrap])
		p.add(r, phase.KVWait, phase.Measured, t.Slices[transferred])
		p.add(r, phase.DecodeQueue, phase.Measured, t.Slices[decodeWaiting])
	} else {
		p.addQueueAndPrefill(r, t)
		p.addTransfer(r, t.Slices[sending], cacheSeen)
	}
	if !t.has(decoding) {
		p.add(r, phase.Decode, phase.Measured, t.Slices[decodeLoop])
		return
	}
	p.add(r, phase.Decode, phase.Measured, t.Slices[decoding])
	// It has its slot and its first token, so this is neither queue nor decode.
	if wait := phase.Between(t.Slices[forward].End, t.Slices[decoding].Start); t.has(forward) && wait >= notableWait {
		r.Note = fmt.Sprintf("after its prefill it waited %v for its first decode step, as SGLang runs other prefills first", wait.Round(time.Millisecond))
	}
}

func (p *request) addQueueAndPrefill(r *phase.Request, t *thread) {
	queue, prefill := t.Slices[waiting], t.Slices[forward]
	queueTiming, prefillTiming := phase.Measured, phase.Measured
	if p.old && t.has(chunk) && t.has(forward) {
		prefill.Start = min(prefill.Start, t.Slices[chunk].Start)
	}
	// Old versions count the queue as prefill, but note when the request was picked.
	if p.old && !t.has(waiting) {
		prefillTiming = phase.Estimated
		if prefill.Start <= t.Picked && t.Picked < prefill.End {
			queue, prefill.Start = phase.Interval{Start: prefill.Start, End: t.Picked}, t.Picked
			queueTiming, prefillTiming = phase.Derived, phase.Derived
		}
	}
	if handshake := t.Slices[bootstrap]; t.has(bootstrap) && phase.Between(handshake.End, queue.Start).Abs() <= time.Microsecond { // Backends round times.
		queue.Start = handshake.Start
	} else {
		p.add(r, phase.Queue, phase.Measured, handshake)
	}
	p.add(r, phase.Queue, queueTiming, queue)
	p.add(r, phase.Prefill, prefillTiming, prefill)
}

// addFromRoot serves when no scheduler's span came. What precedes the first
// token cannot be split then, and holds the queues.
func (p *request) addFromRoot(r *phase.Request) {
	switch {
	case p.bare && !p.old:
		r.Probe = true // The first root of a call with n above 1 need not have any.
		return
	// Releases that state no decode also date an unstreamed first token wrongly.
	case !p.firstToken.OK || !p.prefill.OK || !p.decode.OK || p.aborted && r.OutputTokens.Value == 0:
		r.Skip(phase.SpansMissing)
		return
	}
	kind := phase.Prefill
	if r.Role == phase.RoleDecode {
		kind = phase.KVWait
	}
	first := phase.After(r.Start, p.firstToken.Value)
	r.Add(kind, phase.Estimated, phase.After(first, -p.prefill.Value), first)
	if r.Role != phase.RolePrefill && r.OutputTokens.Value > 1 {
		kind = phase.Decode
		r.Add(kind, phase.Derived, first, phase.After(first, p.decode.Value))
	}
	r.EndIn(kind, r.Ending)
}

// progress is how many steps of its path the request is known to have reached.
func progress(r *phase.Request, t *thread) (steps int) {
	for i, st := range paths[r.Role] {
		if t.has(st.stage) {
			steps = i + 1
		}
	}
	return steps
}

// showEnding marks the phase that a request was aborted or failed in.
func (p *request) showEnding(r *phase.Request, s *scheduler, t *thread) {
	if r.Ending == phase.Completed {
		return
	}
	end, rest := min(s.End, r.End), paths[r.Role][progress(r, t):]
	if last := r.Last(); last != nil && (last.Kind == phase.Decode || phase.Between(last.End, end) <= phase.Jitter) {
		last.Ending = r.Ending
		return
	}
	// A wait's slice is written when it ends, so the one that a request died in is
	// missing. A prefill's is closed for it, and more tokens mean that slices were lost.
	if !p.old && len(rest) > 0 && rest[0].kind != phase.Prefill && (r.OutputTokens.Value <= 1 || rest[0].kind == phase.Decode) {
		if since := max(s.Start, t.extent().End); since < end {
			r.Add(rest[0].kind, phase.Estimated, since, end)
			r.EndIn(rest[0].kind, r.Ending)
		}
	}
}

// countLostSlices counts a request that lacks a slice of a step that it passed.
func (p *request) countLostSlices(r *phase.Request, t *thread) {
	path := paths[r.Role]
	passed := path[:progress(r, t)]
	switch {
	case p.old: // Their slices differ from one release to the next.
		if len(r.Phases) == 0 && r.Ending == phase.Completed {
			r.Skip(phase.SpansMissing)
		}
		return
	case r.OutputTokens.Value > 1:
		passed = path
	case r.Ending == phase.Completed:
		// With one token a request may end before any step of the decode.
		passed = path[:max(len(passed), stepsToFirstToken(path))]
	}
	if slices.ContainsFunc(passed, func(st step) bool { return !t.has(st.stage) }) {
		r.Skip(phase.SpansMissing)
	}
}

func stepsToFirstToken(path []step) int {
	if i := slices.IndexFunc(path, func(st step) bool { return st.stage >= decodeWaiting }); i >= 0 {
		return i
	}
	return len(path)
}
