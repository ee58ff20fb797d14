package reply

import (
	"cmp"
	"net/http"
	"strconv"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
)

// Break says what cut an exchange short.
type Break uint8

// The breaks.
const (
	Unbroken Break = iota
	ClientLeft
	Unreachable // no connection to the engine could be made
	EngineLeft  // the connection to the engine broke
	ShutDown
)

// Exchange is one generation or embedding call, as a proxy saw it.
type Exchange struct {
	phase.Interval
	// Route is the known part of the path; the rest could hold a secret.
	Route, Operation string
	// RequestedModel is the name that the client sent.
	RequestedModel string
	// Asked holds the fields of the request that engines keep.
	Asked Values
	// Ready is the earliest that the engine's scheduler can have had the request:
	// when its last byte came, or later. It is zero if that never came.
	Ready pcommon.Timestamp
	// Concurrent is set if another call was under way when this one came.
	Concurrent bool
	// Status is that of the reply, and Answered when its header came; zero if none did.
	Status   int
	Answered pcommon.Timestamp
	Body     Body
	Break    Break

	// Get fetches a page on which the server describes itself; nil if it cannot.
	Get func(path string) []byte
	// NoEndMark is set by an engine whose stream may lack one and yet be whole.
	NoEndMark bool
	// Worker is set by an engine that has several schedulers.
	Worker string
}

// Model prefers the reply's: a server may answer with its one model, whichever was asked for.
func (x *Exchange) Model() string { return cmp.Or(x.Body.Model, x.RequestedModel) }

// ReadyBetween is Ready, kept within bounds. A slow upload is no part of any phase.
func (x *Exchange) ReadyBetween(from, to pcommon.Timestamp) pcommon.Timestamp {
	return max(from, min(x.Ready, to))
}

// LastToken is when the generation ended, as nearly as the reply shows.
func (x *Exchange) LastToken() pcommon.Timestamp {
	switch b := &x.Body; {
	case !b.Streamed:
		// Not the reply's end: a client may be slow to take a large one.
		return b.Began
	case b.Whole:
		return max(b.Ended, b.LastOutput)
	}
	return x.End
}

// Outcome is how an exchange ended. Its texts are ours or constants of the engine.
type Outcome struct {
	Ending phase.Ending
	// Type is the value of error.type.
	Type    string
	Failure string
}

var breaks = [...]Outcome{
	ClientLeft:  {phase.Aborted, "aborted", "the client left before the reply was complete"},
	Unreachable: {phase.Failed, "unreachable", "the engine could not be reached"},
	EngineLeft:  {phase.Failed, "truncated", "the engine ended the reply before it was complete"},
	ShutDown:    {phase.Failed, "shutdown", "the collector shut down before the reply was complete"},
}

// Outcome judges the exchange.
func (x *Exchange) Outcome() Outcome {
	b := &x.Body
	detail := ""
	if b.ErrorType != "" && b.ErrorType != otherCode {
		detail = " (" + b.ErrorType + ")"
	}
	switch {
	case x.Status >= http.StatusMultipleChoices: // A redirect generated nothing either.
		status := strconv.Itoa(x.Status)
		return Outcome{phase.Failed, status, "the engine answered " + status + detail}
	case b.Failed:
		return Outcome{phase.Failed, "failed", "the engine reported an error in its reply" + detail}
	case b.Aborted:
		return Outcome{phase.Aborted, "aborted", "the engine was told to abort the request"}
	case b.Whole:
		// Clients hang up as soon as they see the end mark; that is no cancel.
		return Outcome{}
	case x.Break != Unbroken:
		return breaks[x.Break]
	case !x.NoEndMark && (b.Understood || b.Began == 0):
		return breaks[EngineLeft]
	}
	return Outcome{}
}
