package vllm

import (
	"math"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
)

const (
	maxEvidence = 16
	// slack is the error in placing one leg's times against another's.
	slack = 5 * time.Millisecond
	// harmless is the longest window that may pass for a transfer although it
	// lies before the first leg that we saw finish.
	harmless = 500 * time.Millisecond

	// The slow legs around one are polled if there are enough of them.
	minPoll, maxPoll = 8, 32
	pollReach        = 5 * time.Second
)

// transfers estimates the KV transfers of one decode server. vLLM does not time
// them: each lies inside its leg's queue window, along with any wait for a slot.
type transfers struct {
	history
	// evidence holds quiet legs only, or lasting saturation would teach that
	// queues are transfers.
	evidence ring[run]
}

// estimate gives the part of a leg's window that was transfer. Unless last is
// set, it declines while a leg that is still running could change the answer.
func (t *transfers) estimate(leg *run, last bool) (transfer time.Duration, decided bool) {
	window := leg.window.Duration()
	// A collector that starts while the server is saturated has missed the legs
	// that freed this one's slot, and must not take it for a quiet one.
	watched := t.watched(leg.window.Start)
	quiet := !t.finishedWithin(phase.After(leg.window.Start, -slack), phase.After(leg.window.End, slack), leg)
	if quiet && (watched || !t.forgot && (window <= harmless || last && t.alone(leg))) {
		t.evidence.push(*leg, maxEvidence)
		return window, true
	}
	if len(t.evidence.items) == 0 {
		return 0, last
	}
	usual := t.usual(leg)
	if window <= 2*usual {
		return min(usual, window), true
	}
	if !last {
		return 0, false
	}

	handedOver := !watched || t.followsFinish(leg, leg.window.End, usual)
	switch cause := t.poll(leg); {
	case cause == slots && handedOver:
		// Even if it was overtaken: data-parallel ranks and priorities queue apart.
		return usual, true
	case cause == link, t.overtaken(leg):
		return window, true
	case !handedOver:
		// It was its cache that it waited for last, since the legs ahead of it had gone.
		return max(usual, phase.Between(t.cleared(leg), leg.window.End)), true
	default:
		return usual, true
	}
}

// usual is the transfer that the evidence gives a leg's prompt. Each window is
// an upper bound, so the least is the best.
func (t *transfers) usual(leg *run) time.Duration {
	least := float64(math.MaxInt64 / 16)
	for i := range t.evidence.items {
		quiet := &t.evidence.items[i]
		least = min(least, float64(quiet.window.Duration())*max(1, float64(leg.prompt)/float64(max(quiet.prompt, 1))))
	}
	return time.Duration(least)
}

// followsFinish reports whether a slot came free so shortly before a time that
// a leg could have taken it, fetched its cache and been scheduled then.
func (t *transfers) followsFinish(leg *run, at pcommon.Timestamp, usual time.Duration) bool {
	return t.finishedWithin(phase.After(at, -2*(usual+leg.step)), phase.After(at, slack), leg)
}

// overtaken reports whether a leg that came well after this one went straight
// through. Slots were free then, so this one was waiting for its cache.
func (t *transfers) overtaken(leg *run) bool {
	for i := range t.runs.items {
		other := &t.runs.items[i]
		if other.window.Start > leg.midway() && other.window.End < leg.window.End && other.window.Duration() <= 2*t.usual(other) {
			return true
		}
	}
	return false
}

func (r *run) midway() pcommon.Timestamp { return phase.After(r.window.Start, r.window.Duration()/2) }

// cause is what the slow legs of a period waited for.
type cause uint8

const (
	unclear cause = iota
	slots
	link
)

// poll asks the slow legs around one. A leg that waits for a slot runs just
// after another has finished, while one that waits for its cache does so only
// by chance. The middle of each window shows how great that chance is.
func (t *transfers) poll(leg *run) cause {
	reach := max(pollReach, 2*leg.window.Duration())
	var polled, atEnd, byChance float64
	for i := 0; i < len(t.runs.items) && polled < maxPoll; i++ {
		other := &t.runs.items[i]
		if phase.Between(other.window.End, leg.window.End).Abs() > reach || !t.watched(other.window.Start) {
			continue
		}
		// In a shorter window the middle is too near the end to tell anything.
		if usual := t.usual(other); other.window.Duration() > 4*(usual+other.step) {
			polled++
			if t.followsFinish(other, other.window.End, usual) {
				atEnd++
			}
			if t.followsFinish(other, other.midway(), usual) {
				byChance++
			}
		}
	}
	switch {
	case polled < minPoll:
		return unclear
	case atEnd >= 0.9*polled && atEnd-byChance >= 0.15*polled:
		return slots
	case atEnd <= 0.75*polled && atEnd-byChance <= 0.25*polled:
		return link
	default:
		return unclear
	}
}
