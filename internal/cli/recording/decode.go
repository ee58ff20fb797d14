package recording

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine/dynamo"
	"github.com/phasetree/phasetree/internal/view/terminal"
)

// decoded is what a document held.
type decoded struct {
	line   int
	traces ptrace.Traces
	// hasSpans says that traces is set; isRecord, that Dynamo wrote the document.
	hasSpans, isRecord bool
	err                error
}

// signal finds the one key of an export. Jaeger's query API wraps that in "result".
var signal = regexp.MustCompile(`^\{\s*(?:\}|("result"\s*:\s*\{\s*)?"resource_?([A-Za-z]+)")`)

func decode(doc document, backend dynamo.Backend) decoded {
	d := decoded{line: doc.line, err: doc.err}
	if d.err != nil {
		return d
	}
	match := signal.FindSubmatch(doc.text[:min(len(doc.text), 256)])
	if match == nil {
		return decodeRecord(d, doc.text, backend)
	}
	if match[1] != nil {
		doc.text = []byte(gjson.GetBytes(doc.text, "result").Raw)
	}
	switch {
	case bytes.EqualFold(match[2], []byte("spans")):
		d.traces, d.err = new(ptrace.JSONUnmarshaler).UnmarshalTraces(doc.text)
		d.hasSpans, d.err = d.err == nil, invalid(d.err)
	case bytes.EqualFold(match[2], []byte("logs")):
		logs, err := new(plog.JSONUnmarshaler).UnmarshalLogs(doc.text)
		if d.err = invalid(err); err == nil {
			d.traces = ptrace.NewTraces()
			tally, _ := dynamo.FromLogs(logs, backend, func(td ptrace.Traces) error { // The only errors are this function's.
				td.ResourceSpans().MoveAndAppendTo(d.traces.ResourceSpans())
				return nil
			})
			d.hasSpans, d.err = tally.Requests > 0, tally.Fault
		}
	}
	return d
}

func decodeRecord(d decoded, text []byte, backend dynamo.Backend) decoded {
	record, err := dynamo.Parse(string(text))
	d.isRecord = !errors.Is(err, dynamo.ErrNoRecord)
	switch {
	case err == nil:
		d.traces, d.hasSpans = ptrace.NewTraces(), true
		record.Write(dynamo.NewScope(d.traces.ResourceSpans().AppendEmpty()), backend)
	case !d.isRecord:
		d.err = errNotJSON
	case !errors.Is(err, dynamo.ErrOtherEvent):
		d.err = err
	}
	return d
}

// invalid leaves out the decoder's excerpt of the input, which may hold a prompt.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	cause, _, _ := strings.Cut(err.Error(), ", error found in")
	return fmt.Errorf("invalid OTLP/JSON (%s); fix or remove this document", terminal.Text(cause))
}
