package sglang

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/phase"
)

// Notes has a value of each type that the reader keeps in its notes.
var Notes = []any{thread{}, scheduler{}, []pcommon.SpanID{}}

// WorkerOf is the worker of a request with this scheduler span. No span of ours shows it.
func WorkerOf(span ptrace.Span) string {
	var r phase.Request
	new(request).describe(&r, new(schedulerOf(span)), new(thread), true)
	return r.Worker
}
