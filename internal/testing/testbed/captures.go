package testbed

import (
	"bytes"
	"compress/gzip"
	"flag"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Update is the flag with which tests write their golden files again.
var Update = flag.Bool("update", false, "write the golden files again")

// Capture is the path of an engine's test data: "vllm/pd.otlp.jsonl" lies in
// the testdata folder of package vllm.
func Capture(tb testing.TB, name string) string {
	tb.Helper()
	engine, file, _ := strings.Cut(name, "/")
	return Path(tb, "internal", "engine", engine, "testdata", file)
}

// Lines returns the lines of a Capture.
func Lines(tb testing.TB, name string) [][]byte {
	tb.Helper()
	return readLines(tb, Capture(tb, name))
}

func readLines(tb testing.TB, path string) [][]byte {
	tb.Helper()
	data, err := os.ReadFile(path)
	require.NoError(tb, err)
	if strings.HasSuffix(path, ".gz") {
		unzipped, err := gzip.NewReader(bytes.NewReader(data))
		require.NoError(tb, err)
		data, err = io.ReadAll(unzipped)
		require.NoError(tb, err)
	}
	return bytes.Split(bytes.TrimSpace(data), []byte("\n"))
}

// Batches reads captures that hold one export per line.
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
