package recording

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine/dynamo"
	"github.com/phasetree/phasetree/internal/view/terminal"
)

// decoded is what a document held.
type decoded struct {
	Document
	line int
	// isRecord says that Dynamo wrote the document.
	isRecord bool
	err      error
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
		d.Traces, d.err = new(ptrace.JSONUnmarshaler).UnmarshalTraces(doc.text)
		if d.err = invalid(d.err); d.err == nil {
			d.Kind = Traces
		}
	case bytes.EqualFold(match[2], []byte("metrics")):
		d.Metrics, d.err = new(pmetric.JSONUnmarshaler).UnmarshalMetrics(doc.text)
		if d.err = invalid(d.err); d.err == nil {
			d.Kind = Metrics
		}
	case bytes.EqualFold(match[2], []byte("logs")):
		logs, err := new(plog.JSONUnmarshaler).UnmarshalLogs(doc.text)
		if d.err = invalid(err); err == nil {
			d.Traces = ptrace.NewTraces()
			tally, _ := dynamo.FromLogs(logs, backend, func(td ptrace.Traces) error { // The only errors are this function's.
				td.ResourceSpans().MoveAndAppendTo(d.Traces.ResourceSpans())
				return nil
			})
			d.Kind, d.err = Records, tally.Fault
		}
	}
	return d
}

func decodeRecord(d decoded, text []byte, backend dynamo.Backend) decoded {
	record, err := dynamo.Parse(string(text))
	d.isRecord = !errors.Is(err, dynamo.ErrNoRecord)
	switch {
	case err == nil:
		d.Traces, d.Kind = ptrace.NewTraces(), Records
		record.Write(dynamo.NewScope(d.Traces.ResourceSpans().AppendEmpty()), backend)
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
