package dynamo

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/klauspost/compress/gzip"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

const (
	// maxMember is the most that one log record may inflate to. Dynamo ends a member after 1 MiB.
	maxMember = 32 << 20
	// exportSize bounds the requests in one export, since a few members can hold very many.
	exportSize = 2048
)

var errBadMember = fmt.Errorf("a gzip member is cut off, damaged or over %d MiB", maxMember>>20)

var records = engine.Records{
	BackendUsage: "the `engine` behind Dynamo's records: vllm, sglang or tensorrt_llm; only a disaggregated request with no span needs it",
	CheckBackend: func(backend string) error { return Backend(backend).Validate() },
	FromText: func(text, backend string) (ptrace.Traces, error) {
		td := ptrace.NewTraces()
		record, err := Parse(text)
		if err == nil {
			record.Write(newScope(td.ResourceSpans().AppendEmpty()), Backend(backend))
		}
		return td, err
	},
	FromLogs: func(logs plog.Logs, backend string) (ptrace.Traces, error) {
		all := ptrace.NewTraces()
		tally, _ := FromLogs(logs, Backend(backend), func(td ptrace.Traces) error { // The only errors are this function's.
			td.ResourceSpans().MoveAndAppendTo(all.ResourceSpans())
			return nil
		})
		return all, tally.Fault
	},
}

// Tally says what a batch of logs held.
type Tally struct {
	Requests, OtherEvents, NoRecords, Malformed int
	// Fault is what was wrong with the first malformed record.
	Fault error
	Skips [phase.NumReasons]int
}

// FromLogs makes a request of each request_end record among some logs, and
// passes them to send. It stops at send's first error.
func FromLogs(logs plog.Logs, backend Backend, send func(ptrace.Traces) error) (Tally, error) {
	var tally Tally
	td := ptrace.NewTraces()
	for _, source := range logs.ResourceLogs().All() {
		var spans ptrace.SpanSlice
		opened := false
		model := spanio.TextOf(source.Resource().Attributes(), attr.Model)
		for record, err := range recordsIn(source) {
			if !tally.count(err) {
				continue
			}
			if !opened {
				resource := td.ResourceSpans().AppendEmpty()
				source.Resource().CopyTo(resource.Resource())
				spans, opened = newScope(resource), true
			}
			if record.model == "" {
				record.model = model
			}
			for reason, n := range record.Write(spans, backend).Skips {
				tally.Skips[reason] += int(n)
			}
			if tally.Requests%exportSize == 0 {
				if err := send(td); err != nil {
					return tally, err
				}
				td, opened = ptrace.NewTraces(), false
			}
		}
	}
	if td.ResourceSpans().Len() == 0 {
		return tally, nil
	}
	return tally, send(td)
}

func recordsIn(source plog.ResourceLogs) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for _, scope := range source.ScopeLogs().All() {
			for _, log := range scope.LogRecords().All() {
				if text := textOf(log); strings.HasPrefix(text, "\x1f\x8b") {
					if !inflate(text, yield) {
						return
					}
				} else if !yield(Parse(text)) {
					return
				}
			}
		}
	}
}

// textOf knows that the otel sink puts the record in an attribute, and that
// what comes from a file is the body.
func textOf(log plog.LogRecord) string {
	if payload, ok := log.Attributes().Get("payload"); ok {
		return payload.Str()
	}
	if log.Body().Type() == pcommon.ValueTypeMap {
		return log.Body().AsString()
	}
	return log.Body().Str()
}

// inflate yields the records in a gzip member. The file_log receiver could
// inflate them itself, but once it meets a member that is being written, it
// resumes in the middle of it and can read no more of that file.
func inflate(member string, yield func(Record, error) bool) bool {
	unzipped, err := gzip.NewReader(strings.NewReader(member))
	if err != nil {
		return yield(Record{}, errBadMember)
	}
	limited := &io.LimitedReader{R: unzipped, N: maxMember}
	lines := bufio.NewScanner(limited)
	lines.Buffer(nil, maxMember)
	for lines.Scan() {
		if !yield(Parse(lines.Text())) {
			return false
		}
	}
	return lines.Err() == nil && limited.N > 0 || yield(Record{}, errBadMember)
}

// newScope adds a scope for records' spans to a resource, and names its service if nothing has.
func newScope(resource ptrace.ResourceSpans) ptrace.SpanSlice {
	if name, had := resource.Resource().Attributes().GetOrPutEmpty(attr.ServiceName); !had {
		name.SetStr(Name)
	}
	return spanio.NewScope(resource)
}

func (t *Tally) count(err error) (isRequest bool) {
	switch {
	case err == nil:
		t.Requests++
	case errors.Is(err, engine.ErrOtherEvent):
		t.OtherEvents++
	case errors.Is(err, engine.ErrNoRecord):
		t.NoRecords++
	default:
		if t.Malformed++; t.Fault == nil {
			t.Fault = err
		}
	}
	return err == nil
}
