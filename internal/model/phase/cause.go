package phase

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// CauseKind says why a request lost time.
type CauseKind uint8

// The kinds of cause. The numbers go into span ids, so add new ones at the end.
const (
	SlotsFull     CauseKind = iota // the server ran as many requests as it may
	KVCacheFull                    // a slot was free, but no room for the request's cache
	OtherPrefills                  // the server's steps went to other requests' prompts
	Preempted                      // it was set aside to free KV cache
	LargeBatch                     // each step was long because so much was decoding
	SlowServer                     // the server took longer than it usually does for the same work
	NumCauses
)

var causeNames = [NumCauses]string{"slots_full", "kv_cache_full", "other_prefills", "preempted", "large_batch", "slow_server"}

// String is the value of phasetree.cause, and the name of the cause's span.
func (k CauseKind) String() string { return causeNames[k] }

// ParseCause reads a value of phasetree.cause.
func ParseCause(label string) (CauseKind, bool) {
	for k := range NumCauses {
		if causeNames[k] == label {
			return k, true
		}
	}
	return 0, false
}

// Cause is one reason why a request was slow.
type Cause struct {
	// Interval is the part of its phase in which it acted, or all of it if that is unknown.
	Interval
	Kind CauseKind
	// In is the phase that it slowed, unless it acted Outside any.
	In      Kind
	Outside bool
	Timing  Timing
	// Lost is what the request would have saved without it. Causes may overlap.
	Lost time.Duration
	// Slots is the server's limit, for SlotsFull.
	Slots int
	// Culprit is zero unless one request stands out.
	Culprit Culprit
}

// Culprit is the request whose prefill cost another the most.
type Culprit struct {
	TraceID     pcommon.TraceID
	SpanID      pcommon.SpanID
	InputTokens int64
	// Cost is its part of the time that the other lost.
	Cost time.Duration
}

// Known reports whether there is a culprit.
func (c Culprit) Known() bool { return !c.SpanID.IsEmpty() }

// Phase is the value of phasetree.phase that the cause belongs to; empty outside any.
func (c *Cause) Phase() string {
	if c.Outside {
		return ""
	}
	return c.In.String()
}

// Within reports whether the cause lies in a phase.
func (c *Cause) Within(p *Phase) bool {
	return !c.Outside && c.Phase() == p.Kind.String() && p.Start <= c.Start && c.End <= p.End
}
