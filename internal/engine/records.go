package engine

import (
	"errors"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/phase"
)

// Records describes the records that an engine writes of its requests, besides
// any spans. Each becomes a request span with its phases. The backend is the
// engine of its workers, which a record does not name; empty if unknown.
type Records struct {
	// BackendUsage describes the backend on a command line, and CheckBackend its value.
	BackendUsage string
	CheckBackend func(backend string) error
	// FromText reads one record.
	FromText func(text, backend string) (ptrace.Traces, error)
	// FromLogs reads the records among some logs. Its error is the first bad one's, and costs no other.
	FromLogs func(logs plog.Logs, backend string) (ptrace.Traces, error)
}

// FromText's answers for text that gives no request and is not at fault.
var (
	ErrNoRecord   = errors.New("not a request record")
	ErrOtherEvent = errors.New("not the record of a request's end")
)

// SpansLinger is for how long after the last sign of an engine's spans its records still wait for them.
const SpansLinger = time.Hour

// RecordReader is the SpanReader of an engine that has Records. A request with
// both a span and a record must come out once, in the span's trace if that comes in time.
type RecordReader interface {
	// ReadRecord fills in r, phases and all, from a request span that was made from
	// a record. It may not touch its Notes.
	ReadRecord(span ptrace.Span, r *phase.Request) StandIn
}

// StandIn is a request made from a record. It is sent unless the engine's own span comes.
type StandIn interface {
	// Superseded reports whether that span has come. If it has not and last is
	// set, it adds to r what has been learned since; the stand-in is then sent,
	// and the span will be a phase.Request.Duplicate.
	Superseded(r *phase.Request, last bool) bool
}
