package testbed

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Lines returns the lines of a file under testdata/.
func Lines(tb testing.TB, name string) [][]byte {
	tb.Helper()
	data, err := os.ReadFile(Path(tb, "testdata", name))
	require.NoError(tb, err)
	return bytes.Split(bytes.TrimSpace(data), []byte("\n"))
}

// Batches reads captures under testdata/, which hold one export per line.
func Batches(tb testing.TB, names ...string) []ptrace.Traces {
	tb.Helper()
	var batches []ptrace.Traces
	for _, name := range names {
		for _, line := range Lines(tb, name) {
			batch, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(line)
			require.NoError(tb, err)
			batches = append(batches, batch)
		}
	}
	return batches
}

// Span is a span with its surroundings.
type Span struct {
	ptrace.Span
	Resource ptrace.ResourceSpans
	Scope    ptrace.ScopeSpans
}

// Attr is an attribute of the span as text; empty if it has none.
func (s Span) Attr(key string) string {
	if v, ok := s.Attributes().Get(key); ok {
		return v.AsString()
	}
	return ""
}

// Spans lists the spans of some batches, in order.
func Spans(batches ...ptrace.Traces) []Span {
	var spans []Span
	for _, batch := range batches {
		for _, resource := range batch.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					spans = append(spans, Span{span, resource, scope})
				}
			}
		}
	}
	return spans
}
