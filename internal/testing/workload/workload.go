// Package workload makes up engines' exports of any size, for tests and
// benchmarks. Their shapes follow the captures in testdata/.
package workload

import (
	"encoding/binary"
	"fmt"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/phase"
)

// Every request has these phases, and one step for each token after the first.
const (
	Queue   = 40 * time.Millisecond
	Prefill = 100 * time.Millisecond
	Step    = 20 * time.Millisecond

	intake    = time.Millisecond
	scheduled = intake + Queue
	first     = scheduled + Prefill
)

// mark begins every trace id, so that a sender can find the ids in encoded bytes and vary them.
var mark = [8]byte{0xfe, 0xed, 0xfa, 0xce, 0xca, 0xfe, 0xbe, 0xef}

var epoch = pcommon.NewTimestampFromTime(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))

// Engines lists the engines that requests can be made for.
var Engines = []string{"vllm", "tensorrt_llm", "sglang", "triton", "tgi"}

var shapes = map[string]struct {
	scope string
	write func(*request)
}{
	"vllm":         {"vllm.llm_engine", vllm},
	"tensorrt_llm": {"trt.llm", tensorRT},
	"sglang":       {"sglang server", sglang},
	"triton":       {"triton-server", triton},
	"tgi":          {"opentelemetry-otlp", tgi},
}

// Spec says what to make.
type Spec struct {
	Engine string
	// First numbers the first request; equal numbers give equal ids.
	First, Requests, Tokens int
}

// Batches makes exports of up to size spans, in the order in which the spans end.
func (s Spec) Batches(size int) []ptrace.Traces {
	all := ptrace.NewSpanSlice()
	for n := range s.Requests {
		shapes[s.Engine].write(&request{out: all, number: s.First + n, tokens: s.Tokens})
	}
	var batches []ptrace.Traces
	var spans ptrace.SpanSlice
	for i, span := range all.All() {
		if i%size == 0 {
			batches = append(batches, ptrace.NewTraces())
			resource := batches[len(batches)-1].ResourceSpans().AppendEmpty()
			put(resource.Resource().Attributes(), str("service.name", s.Engine), str("service.instance.id", "pod-0"),
				str("telemetry.sdk.language", "python"), str("telemetry.sdk.name", "opentelemetry"), str("telemetry.sdk.version", "1.40.0"))
			scope := resource.ScopeSpans().AppendEmpty()
			scope.Scope().SetName(shapes[s.Engine].scope)
			spans = scope.Spans()
		}
		span.MoveTo(spans.AppendEmpty())
	}
	return batches
}

type request struct {
	out            ptrace.SpanSlice
	number, tokens int
}

func (r *request) id() string { return fmt.Sprintf("%032x", r.number) }

// token is when a token came, counting from 0.
func token(n int) time.Duration { return first + time.Duration(n)*Step }

func (r *request) last() time.Duration { return token(r.tokens - 1) }

func (r *request) at(offset time.Duration) pcommon.Timestamp {
	return phase.After(epoch, time.Duration(r.number)*time.Millisecond+offset)
}

// span adds the request's span number id. Parent 0 is none.
func (r *request) span(id, parent int, name string, from, to time.Duration, attrs ...attribute) ptrace.Span {
	spanID := func(n int) (id pcommon.SpanID) {
		if n > 0 {
			binary.BigEndian.PutUint64(id[:], uint64(r.number)<<32|uint64(n))
		}
		return id
	}
	var trace pcommon.TraceID
	binary.BigEndian.PutUint64(trace[copy(trace[:], mark[:]):], uint64(r.number))
	span := r.out.AppendEmpty()
	span.SetTraceID(trace)
	span.SetSpanID(spanID(id))
	span.SetParentSpanID(spanID(parent))
	span.SetName(name)
	span.SetStartTimestamp(r.at(from))
	span.SetEndTimestamp(r.at(to))
	put(span.Attributes(), attrs...)
	return span
}

func (r *request) event(span ptrace.Span, name string, at time.Duration, attrs ...attribute) {
	event := span.Events().AppendEmpty()
	event.SetName(name)
	event.SetTimestamp(r.at(at))
	put(event.Attributes(), attrs...)
}

type attribute func(pcommon.Map)

func put(to pcommon.Map, attrs ...attribute) {
	for _, a := range attrs {
		a(to)
	}
}

func str(key, value string) attribute { return func(m pcommon.Map) { m.PutStr(key, value) } }

func num(key string, value int) attribute { return func(m pcommon.Map) { m.PutInt(key, int64(value)) } }

func double(key string, value float64) attribute {
	return func(m pcommon.Map) { m.PutDouble(key, value) }
}

func latency(name string, d time.Duration) attribute {
	return double("gen_ai.latency."+name, d.Seconds())
}
