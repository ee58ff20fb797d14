package engine

import (
	"math"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/phase"
)

// maxText is the longest id, name or reason that is taken from a span. It
// bounds what is remembered and what is repeated on every phase.
const maxText = 512

// Text reads a short string. Anything else is empty, since a cut id or name
// would be a wrong one.
func Text(v pcommon.Value) string { return Short(v.Str()) }

// Short is s, or empty if s is too long to be a name.
func Short(s string) string {
	if len(s) > maxText {
		return ""
	}
	return s
}

// TextOf is Text for one attribute.
func TextOf(attrs pcommon.Map, key string) string {
	if v, ok := attrs.Get(key); ok {
		return Text(v)
	}
	return ""
}

// Count reads a number of tokens.
func Count(v pcommon.Value) phase.Count {
	if v.Type() != pcommon.ValueTypeInt {
		return phase.Count{}
	}
	return phase.CountOf(v.Int())
}

// Stated is a duration that an engine stated. The zero value is a missing one.
type Stated struct {
	Value time.Duration
	OK    bool
	// Why says what is wrong with it, unless it is OK.
	Why phase.Reason
}

// Seconds reads an attribute that holds seconds.
func Seconds(v pcommon.Value) Stated {
	switch v.Type() {
	case pcommon.ValueTypeDouble:
		return StatedIn(v.Double(), time.Second)
	case pcommon.ValueTypeInt:
		return StatedIn(float64(v.Int()), time.Second)
	default:
		return Stated{Why: phase.Invalid}
	}
}

// StatedIn is n units of time.
func StatedIn(n float64, unit time.Duration) Stated {
	// Far enough below the type's limit that a few can be added up.
	const longest = float64(math.MaxInt64 / 16)
	switch ns := n * float64(unit); {
	case math.IsNaN(n) || math.IsInf(n, 0) || n < 0:
		return Stated{Why: phase.Invalid}
	case ns > longest:
		return Stated{Why: phase.TooLarge}
	default:
		return Stated{Value: time.Duration(ns + 0.5), OK: true}
	}
}

// Absent reports whether the engine left the duration out.
func (s Stated) Absent() bool { return !s.OK && s.Why == phase.Missing }

// Within rejects a duration that exceeds limit by more than clock jitter.
func (s Stated) Within(limit time.Duration) Stated {
	if s.OK && s.Value > limit+phase.Jitter {
		return Stated{Why: phase.TooLarge}
	}
	return s
}

// AddBetween adds the phase between two offsets from the request's start, or
// counts why it cannot.
func AddBetween(r *phase.Request, kind phase.Kind, timing phase.Timing, from, to Stated) {
	switch {
	case !to.OK:
		r.Skip(to.Why)
	case !from.OK:
		r.Skip(from.Why)
	default:
		r.Add(kind, timing, phase.After(r.Start, from.Value), phase.After(r.Start, to.Value))
	}
}

// AtStart is the offset of the request's start.
var AtStart = Stated{OK: true}
