package recording

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/view/terminal"
)

// decoded is what a piece held. It may have both a document and an error.
type decoded struct {
	Document
	at     int
	framed bool
	err    error
}

func (p *piece) has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(p.keys, key) })
}

func (p *piece) isZipkin() bool {
	return p.has("traceId") && p.has("id") && !p.has("binaryAnnotations")
}

// decodeRun decodes some pieces. Zipkin's file is a list of spans, so those that
// follow each other become one document.
func (r *Reader) decodeRun(run []piece) []decoded {
	out := make([]decoded, 0, len(run))
	joinable := false
	for _, p := range run {
		doc, err := r.decode(p)
		isSpan := err == nil && p.isZipkin() && doc.Kind == Traces
		if isSpan && joinable {
			doc.Traces.ResourceSpans().MoveAndAppendTo(out[len(out)-1].Traces.ResourceSpans())
		} else {
			out = append(out, decoded{doc, p.at, p.framed, err})
		}
		joinable = isSpan
	}
	return out
}

func (r *Reader) decode(p piece) (Document, error) {
	switch {
	case p.err != nil:
		return Document{}, p.err
	case p.framed && len(p.keys) == 0 && string(p.data) != "{}":
		return r.decodeProto(p.data)
	case len(p.keys) == 0 && len(strings.Trim(string(p.data), "{} \t\r\n")) == 0:
		return Document{}, nil // An export with nothing in it.
	case p.has("resourceSpans", "resource_spans"):
		traces, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(p.data)
		if err == nil && traces.SpanCount() > 0 {
			return Document{Kind: Traces, Traces: traces}, nil
		}
		return fromLooseOTLP(p)
	case p.has("resourceMetrics", "resource_metrics"):
		metrics, err := new(pmetric.JSONUnmarshaler).UnmarshalMetrics(p.data)
		if err != nil {
			return Document{}, invalid(otlpJSON, err)
		}
		return Document{Kind: Metrics, Metrics: metrics}, nil
	case p.has("resourceLogs", "resource_logs"):
		logs, err := new(plog.JSONUnmarshaler).UnmarshalLogs(p.data)
		if err != nil {
			return Document{}, invalid(otlpJSON, err)
		}
		return r.fromLogs(logs)
	case p.isZipkin():
		traces, err := fromZipkin(p.data)
		return asTraces("Zipkin JSON", traces, err)
	case p.has("batches", "result", "trace"):
		return fromLooseOTLP(p)
	case p.has("data", "processes"):
		return fromJaeger(p)
	default:
		return r.fromRecord(p)
	}
}

func (r *Reader) fromLogs(logs plog.Logs) (doc Document, fault error) {
	doc = Document{Kind: Records, Traces: ptrace.NewTraces()}
	for _, e := range all.Recorded {
		td, err := e.Records.FromLogs(logs, r.Backends[e.Name])
		td.ResourceSpans().MoveAndAppendTo(doc.Traces.ResourceSpans())
		fault = errors.Join(fault, err)
	}
	if doc.isEmpty() {
		return Document{}, fault // Other logs do not make this a file of records.
	}
	return doc, fault
}

func (r *Reader) fromRecord(p piece) (Document, error) {
	for _, e := range all.Recorded {
		td, err := e.Records.FromText(string(p.data), r.Backends[e.Name])
		if errors.Is(err, engine.ErrOtherEvent) {
			err = nil
		}
		if !errors.Is(err, engine.ErrNoRecord) {
			return Document{Kind: Records, Traces: td}, err
		}
	}
	return Document{}, unknownJSON(p)
}

const otlpJSON = "OTLP/JSON"

func asTraces(format string, traces ptrace.Traces, err error) (Document, error) {
	if err != nil {
		return Document{}, invalid(format, err)
	}
	return Document{Kind: Traces, Traces: traces}, nil
}

// invalid leaves out the decoders' excerpts of the input, which may hold a prompt.
func invalid(format string, err error) error {
	cause, _, _ := strings.Cut(err.Error(), ", error found in")
	cause, _, _ = strings.Cut(cause, `"`)
	return fmt.Errorf("invalid %s (%s); fix or remove this document", format, terminal.Text(strings.TrimRight(cause, " :")))
}

// errSyntax stands in for fastjson's errors, which quote the input.
var errSyntax = errors.New("a JSON syntax error")
