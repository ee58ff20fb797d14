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
	BackendUsage: "the `engine` behind Dynamo's records: vllm, sglang or tensorrt_llm; only disaggregated serving with no spans needs it",
	CheckBackend: func(backend string) error { return Backend(backend).Validate() },
	FromText: func(text, backend string) (ptrace.Traces, error) {
		td := ptrace.NewTraces()
		record, err := Parse(text)
		if err == nil {
			record.Write(newScope(td.ResourceSpans().AppendEmpty(), false), Backend(backend))
		}
		return td, err
	},
	FromLogs: func(logs plog.Logs, backend string) (ptrace.Traces, error) {
		all := ptrace.NewTraces()
		tally, _ := Converter{Backend: Backend(backend)}.Convert(logs, func(td ptrace.Traces) error { // The only errors are this function's.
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

// Converter makes requests of the records among logs.
type Converter struct {
	Backend Backend
	// SpansExpected says that Dynamo has been seen to export spans too.
	SpansExpected bool
	// Stamp adds what is known of the server to a resource; it may be nil.
	Stamp func(ptrace.ResourceSpans)
}

// Convert makes a request of each request_end record, and passes them to send.
// It stops at send's first error.
func (c Converter) Convert(logs plog.Logs, send func(ptrace.Traces) error) (Tally, error) {
	var tally Tally
	td := ptrace.NewTraces()
	for _, source := range logs.ResourceLogs().All() {
		var spans ptrace.SpanSlice
		var model string
		opened := false
		for record, err := range recordsIn(source) {
			if !tally.count(err) {
				continue
			}
			if !opened {
				resource := td.ResourceSpans().AppendEmpty()
				source.Resource().CopyTo(resource.Resource())
				spans, opened = newScope(resource, c.SpansExpected), true
				if c.Stamp != nil {
					c.Stamp(resource)
				}
				model = spanio.TextOf(resource.Resource().Attributes(), attr.Model)
			}
			if record.model == "" {
				record.model = model
			}
			for reason, n := range record.Write(spans, c.Backend).Skips {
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

// ExportsSpans reports whether some logs hold lines of a frontend's own log. It
// sends those exactly when it sends spans, and seconds ahead of them.
func ExportsSpans(logs plog.Logs) bool {
	for _, source := range logs.ResourceLogs().All() {
		for _, scope := range source.ScopeLogs().All() {
			if strings.HasPrefix(scope.Scope().Name(), httpService) {
				return true
			}
		}
	}
	return false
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

// newScope adds a scope for records' spans to a new resource, and names its service if nothing has.
func newScope(resource ptrace.ResourceSpans, spansExpected bool) ptrace.SpanSlice {
	if name, had := resource.Resource().Attributes().GetOrPutEmpty(attr.ServiceName); !had {
		name.SetStr(Name)
	}
	spans := spanio.NewScope(resource)
	spanio.StandIns{Engine: Name, SpansExpected: spansExpected}.Mark(resource.ScopeSpans().At(0))
	return spans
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
