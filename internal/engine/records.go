package engine

import (
	"errors"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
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
