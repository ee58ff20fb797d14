package recording

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"

	"github.com/valyala/fastjson"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/spanio"
)

// Faults of a document that is used all the same.
var (
	errPartial  = errors.New("only part of this trace is here, since it is over Tempo's max_bytes_per_trace; phases may be missing")
	errNameless = errors.New("this download from Grafana has lost its events' names, so phases may be missing; get the trace from Tempo's /api/traces/ID")
)

// fromLooseOTLP reads what is nearly OTLP/JSON, by mending it for the Collector's decoder:
//   - Jaeger's v3 API wraps it in "result", and Tempo's v2 API in "trace".
//   - Tempo's v1 API and Grafana say "batches" for "resourceSpans".
//   - Tempo, like any plain protobuf library, writes ids in base64.
//   - Grafana keeps the old names of scopes, and its numbers are JavaScript's.
func fromLooseOTLP(p piece) (Document, error) {
	top, err := fastjson.ParseBytes(p.data)
	if err != nil {
		return Document{}, invalid(otlpJSON, errSyntax)
	}
	export := cmp.Or(top.Get("result"), top.Get("trace"), top)
	resources := cmp.Or(export.Get("resourceSpans"), export.Get("resource_spans"), export.Get("batches"))
	if resources == nil {
		return Document{}, unknownJSON(p)
	}
	var arena fastjson.Arena
	for _, resource := range resources.GetArray() {
		for _, scope := range rename(resource, "scopeSpans", "instrumentationLibrarySpans", "scope_spans").GetArray() {
			rename(scope, "scope", "instrumentationLibrary")
			for _, span := range scope.GetArray("spans") {
				mend(span, &arena)
			}
		}
	}
	mended := append(resources.MarshalTo(append(make([]byte, 0, len(p.data)), `{"resourceSpans":`...)), '}')
	traces, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(mended)
	if err != nil {
		return Document{}, invalid(otlpJSON, err)
	}
	if named := nameEvents(traces); !named && bytes.Contains(p.data, []byte(`"instrumentationLibrarySpans"`)) {
		err = errNameless
	}
	if string(top.GetStringBytes("status")) == "PARTIAL" {
		err = errPartial
	}
	return Document{Kind: Traces, Traces: traces}, err
}

// rename gives a field its present name, and returns its value.
func rename(object *fastjson.Value, name string, others ...string) *fastjson.Value {
	for _, other := range others {
		if value := object.Get(other); value != nil {
			object.Del(other)
			object.Set(name, value)
		}
	}
	return object.Get(name)
}

// mend rewrites the ids and times of a span, and of its events and links.
func mend(item *fastjson.Value, arena *fastjson.Arena) {
	item.GetObject().Visit(func(key []byte, value *fastjson.Value) {
		switch string(key) {
		case "traceId", "trace_id":
			*value = *arena.NewString(hexID(value.GetStringBytes(), len(pcommon.TraceID{})))
		case "spanId", "span_id", "parentSpanId", "parent_span_id":
			*value = *arena.NewString(hexID(value.GetStringBytes(), len(pcommon.SpanID{})))
		case "startTimeUnixNano", "endTimeUnixNano", "timeUnixNano":
			if value.Type() == fastjson.TypeNumber && bytes.ContainsAny(value.MarshalTo(nil), ".eE") {
				*value = *arena.NewNumberString(strconv.FormatFloat(value.GetFloat64(), 'f', 0, 64))
			}
		case "events", "links":
			for _, inner := range value.GetArray() {
				mend(inner, arena)
			}
		case "attributes":
			for _, attribute := range value.GetArray() {
				// Grafana calls a map a string.
				if object := attribute.GetObject("value", "stringValue"); object != nil {
					attribute.Get("value").Set("stringValue", arena.NewString(object.String()))
				}
			}
		}
	})
}

// hexID takes base64, or hex that has lost its leading zeros.
func hexID(id []byte, size int) string {
	if raw, err := base64.StdEncoding.DecodeString(string(id)); err == nil && len(raw) == size && bytes.HasSuffix(id, []byte("=")) {
		return hex.EncodeToString(raw)
	}
	return strings.Repeat("0", max(0, 2*size-len(id))) + string(id)
}

// nameEvents undoes what older Grafanas do: they move an event's name to an attribute.
// Some drop it. It reports false if there are events, and none has a name.
func nameEvents(traces ptrace.Traces) bool {
	var events, named int
	for span := range spanio.All(traces) {
		for _, event := range span.Events().All() {
			if name, ok := event.Attributes().Get("message"); ok && event.Name() == "" {
				event.SetName(name.AsString())
				event.Attributes().Remove("message")
			}
			events++
			named += min(len(event.Name()), 1)
		}
	}
	return events == 0 || named > 0
}
