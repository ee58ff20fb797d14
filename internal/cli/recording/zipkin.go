package recording

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/translator/zipkin/zipkinv2"
	"github.com/valyala/fastjson"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
)

// fromZipkin reads one span. Given several, the translator would put all those
// of one service on the first one's server.
func fromZipkin(data []byte) (ptrace.Traces, error) {
	source, err := fastjson.ParseBytes(data)
	if err != nil {
		return ptrace.Traces{}, errSyntax
	}
	// Grafana's download adds rounding errors.
	var arena fastjson.Arena
	for _, key := range [...]string{"timestamp", "duration"} {
		if value := source.Get(key); value != nil && value.Type() == fastjson.TypeNumber {
			source.Set(key, arena.NewNumberString(strconv.FormatFloat(value.GetFloat64(), 'f', 0, 64)))
		}
	}
	// The translator knows only the Collector's form of an event, and refuses a span for two bars in any other.
	annotations := source.GetArray("annotations")
	source.Del("annotations")

	traces, err := zipkinv2.NewJSONTracesUnmarshaler(false).UnmarshalTraces(append(source.MarshalTo([]byte("[")), ']'))
	if err != nil {
		return traces, err
	}
	if traces.SpanCount() == 0 {
		return ptrace.Traces{}, errSyntax
	}
	resource := traces.ResourceSpans().At(0)
	span := resource.ScopeSpans().At(0).Spans().At(0)
	restoreResource(span.Attributes(), resource.Resource().Attributes())
	for key, value := range span.Attributes().All() {
		restoreType(key, value)
	}
	for _, annotation := range annotations {
		event := span.Events().AppendEmpty()
		event.SetTimestamp(pcommon.NewTimestampFromTime(microseconds(annotation.GetFloat64("timestamp"))))
		restoreEvent(string(annotation.GetStringBytes("value")), event)
	}
	return traces, nil
}

// restoreResource copies back what describes the server, since Zipkin has only
// tags. A span that has our marks says for itself what its role and model are.
func restoreResource(tags, resource pcommon.Map) {
	_, marked := tags.Get(attr.Engine)
	for _, key := range [...]string{attr.Instance, attr.Role, attr.Model} {
		if value, ok := tags.Get(key); ok && (key == attr.Instance || !marked) {
			value.CopyTo(resource.PutEmpty(key))
		}
	}
}

var (
	number = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
	// An id or a name is text, even if it is all digits.
	textKey = regexp.MustCompile(`(^r|[._])id$|(^|[._])(name|model|instance)$`)
)

// restoreType takes the place of the translator's own guess, which misses 1e-05
// and turns ids into numbers.
func restoreType(key string, value pcommon.Value) {
	switch text := value.Str(); {
	case strings.EqualFold(text, "true"), strings.EqualFold(text, "false"):
		value.SetBool(strings.EqualFold(text, "true"))
	case !number.MatchString(text):
	case textKey.MatchString(key) && key != attr.EngineRequestID: // Its type tells engines apart.
	default:
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			value.SetInt(n)
		} else if f, err := strconv.ParseFloat(text, 64); err == nil && strings.ContainsAny(text, ".eE") && key != attr.EngineRequestID {
			value.SetDouble(f)
		}
	}
}

// eventForms are the ways to write an event's name and attributes as one string.
var eventForms = []*regexp.Regexp{
	regexp.MustCompile(`(?s)^(.*?)\|(\{.*\})\|\d+$`),   // the Collector
	regexp.MustCompile(`(?s)^\{"(.*?)": ?(\{.*\})\}$`), // Python's SDK
	regexp.MustCompile(`(?s)^"(.*?)": ?(\{.*\})$`),     // the specification
}

func restoreEvent(text string, event ptrace.SpanEvent) {
	event.SetName(text)
	for _, form := range eventForms {
		var attributes map[string]any
		if match := form.FindStringSubmatch(text); match != nil && json.Unmarshal([]byte(match[2]), &attributes) == nil {
			event.SetName(match[1])
			_ = event.Attributes().FromRaw(attributes) // It takes every type that JSON has.
			return
		}
	}
}
