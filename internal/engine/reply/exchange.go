package reply

import (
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
	Operation string
	// RequestedModel is the name that the client sent.
	RequestedModel string
	// Selective is set if the client chose the reply's fields, which may have
	// removed its end mark.
	Selective bool
	// Uploaded is when the request's last byte came; zero if it never did.
	Uploaded pcommon.Timestamp
	// Crowded is set if another call was under way when this one came.
	Crowded bool
	// Status is zero if no reply came.
	Status int
	Body   Body
	Break  Break
}

// Outcome is how an exchange ended. Its texts are ours or constants of the engine.
type Outcome struct {
	Ending phase.Ending
	// Type is the value of error.type.
	Type  string
	Cause string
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
	if b.ErrorType != "" {
		detail = " (" + b.ErrorType + ")"
	}
	switch {
	case x.Status >= http.StatusMultipleChoices: // A redirect generated nothing either.
		status := strconv.Itoa(x.Status)
		return Outcome{phase.Failed, status, "the engine answered " + status + detail}
	case b.Failed:
		return Outcome{phase.Failed, "failed", "the engine reported an error in its reply" + detail}
	case b.Whole:
		// Clients hang up as soon as they see the end mark; that is no cancel.
		return Outcome{}
	case x.Break != Unbroken:
		return breaks[x.Break]
	case b.Streamed && !x.Selective && (b.Understood || b.Began == 0):
		return breaks[EngineLeft]
	}
	return Outcome{}
}
