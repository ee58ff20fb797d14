package recording

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jaegertracing/jaeger-idl/model/v1"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/translator/jaeger"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// The JSON of Jaeger's UI and of /api/traces. Jaeger only writes it, so these
// types take it back to Jaeger's model, which the Collector translates. Times
// are in microseconds, to which Grafana's download adds rounding errors.
type (
	jaegerReply struct {
		jaegerTrace // if the file is one trace on its own
		Data        []jaegerTrace
		Errors      []struct{ Msg string }
	}
	jaegerTrace struct {
		Spans     []jaegerSpan
		Processes map[string]jaegerProcess
	}
	jaegerProcess struct {
		ServiceName string
		Tags        []jaegerTag
	}
	jaegerIDs  struct{ TraceID, SpanID string }
	jaegerSpan struct {
		jaegerIDs
		OperationName, ProcessID string
		Flags                    model.Flags
		StartTime, Duration      float64
		Tags                     []jaegerTag
		References               []struct {
			jaegerIDs
			RefType string
		}
		Logs []struct {
			Timestamp float64
			Fields    []jaegerTag
		}
	}
	jaegerTag struct {
		Key, Type string
		Value     json.RawMessage
	}
)

func fromJaeger(p piece) (Document, error) {
	const format = "Jaeger JSON"
	var reply jaegerReply
	err := json.Unmarshal(p.data, &reply)
	found := slices.DeleteFunc(append(reply.Data, reply.jaegerTrace), func(t jaegerTrace) bool { return t.Spans == nil })
	switch _, wrongType := errors.AsType[*json.UnmarshalTypeError](err); {
	case len(found) == 0 && len(reply.Errors) > 0:
		return Document{}, errorReply(reply.Errors[0].Msg)
	case len(found) == 0 && (wrongType || len(reply.Data) > 0):
		return Document{}, unknownJSON(p)
	case err != nil:
		return Document{}, invalid(format, err)
	}
	traces := ptrace.NewTraces()
	for _, trace := range found {
		if err = trace.appendTo(traces); err != nil {
			break
		}
	}
	return asTraces(format, traces, err)
}

func (t jaegerTrace) appendTo(traces ptrace.Traces) error {
	batches := map[string]*model.Batch{}
	for _, s := range t.Spans {
		batch := batches[s.ProcessID]
		if batch == nil {
			process := t.Processes[s.ProcessID]
			batch = &model.Batch{Process: &model.Process{ServiceName: process.ServiceName, Tags: keyValues(process.Tags)}}
			batches[s.ProcessID] = batch
		}
		span, err := s.toModel()
		if err != nil {
			return err
		}
		// Some versions move the scope's name to the process.
		if scope, ok := model.KeyValues(batch.Process.Tags).FindByKey(keyScopeName); ok {
			if _, own := model.KeyValues(span.Tags).FindByKey(keyScopeName); !own {
				span.Tags = append(span.Tags, scope)
			}
		}
		batch.Spans = append(batch.Spans, span)
	}
	// One at a time, since the translator puts several in a random order.
	for _, id := range slices.Sorted(maps.Keys(batches)) {
		translated, err := jaeger.ProtoToTraces([]*model.Batch{batches[id]})
		if err != nil {
			return err
		}
		translated.ResourceSpans().MoveAndAppendTo(traces.ResourceSpans())
	}
	return nil
}

func (s *jaegerSpan) toModel() (*model.Span, error) {
	self, err := s.parse()
	if err != nil {
		return nil, err
	}
	span := &model.Span{
		TraceID: self.TraceID, SpanID: self.SpanID, OperationName: s.OperationName, Flags: s.Flags,
		StartTime: microseconds(s.StartTime), Duration: time.Duration(math.Round(s.Duration)) * time.Microsecond, Tags: keyValues(s.Tags),
	}
	for _, reference := range s.References {
		ref, err := reference.parse()
		if err != nil {
			return nil, err
		}
		ref.RefType = model.SpanRefType(model.SpanRefType_value[reference.RefType])
		span.References = append(span.References, ref)
	}
	for _, log := range s.Logs {
		span.Logs = append(span.Logs, model.Log{Timestamp: microseconds(log.Timestamp), Fields: keyValues(log.Fields)})
	}
	return span, nil
}

func (ids jaegerIDs) parse() (model.SpanRef, error) {
	trace, traceErr := model.TraceIDFromString(ids.TraceID)
	span, spanErr := model.SpanIDFromString(ids.SpanID)
	if traceErr != nil || spanErr != nil {
		return model.SpanRef{}, errors.New("a traceID or spanID is missing, or is not hexadecimal")
	}
	return model.SpanRef{TraceID: trace, SpanID: span}, nil
}

func microseconds(sinceEpoch float64) time.Time { return time.UnixMicro(int64(math.Round(sinceEpoch))) }

const keyScopeName = "otel.scope.name"

func keyValues(tags []jaegerTag) []model.KeyValue {
	out := make([]model.KeyValue, len(tags))
	for i, tag := range tags {
		if field, old := strings.CutPrefix(tag.Key, "otel.library."); old {
			tag.Key = "otel.scope." + field
		}
		out[i] = tag.keyValue()
	}
	return out
}

// keyValue goes by the stated type, since a whole float is written as an
// integer, and a large integer as a string. With none, it goes by the value.
func (t jaegerTag) keyValue() model.KeyValue {
	text := string(t.Value)
	quoted := strings.HasPrefix(text, `"`) && json.Unmarshal(t.Value, &text) == nil
	is := func(name string) bool { return t.Type == name || t.Type == "" && !quoted }
	if is("int64") {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return model.Int64(t.Key, n)
		}
	}
	if is("float64") || is("int64") {
		if f, err := strconv.ParseFloat(text, 64); err == nil {
			return model.Float64(t.Key, f)
		}
	}
	if is("bool") && (text == "true" || text == "false") {
		return model.Bool(t.Key, text == "true")
	}
	if t.Type == "binary" {
		if data, err := base64.StdEncoding.DecodeString(text); err == nil {
			return model.Binary(t.Key, data)
		}
	}
	return model.String(t.Key, text)
}
