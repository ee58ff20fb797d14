package recording

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/text/encoding/unicode"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func read(tb testing.TB, text string) (spans int, faults []Fault) {
	tb.Helper()
	r := Reader{
		Take: func(doc Document) error {
			if doc.Kind != Metrics {
				spans += doc.Traces.SpanCount()
			}
			return nil
		},
		Fault: func(f Fault) { faults = append(faults, f) },
	}
	require.NoError(tb, r.Read(tb.Context(), "in.json", strings.NewReader(text)))
	return spans, faults
}

func file(tb testing.TB, name string) string {
	tb.Helper()
	data, err := os.ReadFile(testbed.Capture(tb, name))
	require.NoError(tb, err)
	return string(data)
}

func zipped(t *testing.T, text string) string {
	t.Helper()
	return string(testbed.Gzip(t, []byte(text)))
}

const export = `{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"a \"}\" b"}]}]}]}`

func TestEveryWayToSaveAFileGivesItsSpans(t *testing.T) {
	two := export + "\n" + export + "\n"
	var pretty bytes.Buffer
	require.NoError(t, json.Indent(&pretty, []byte(export), "", "  "))
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(two)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"lines":             two,
		"no final newline":  strings.TrimSpace(two),
		"CRLF, blank lines": "\r\n" + strings.ReplaceAll(two, "\n", " \r\n\r\n"),
		"byte-order marks":  "\ufeff" + export + "\n\ufeff" + export,
		"UTF-16":            utf16,
		"indented":          pretty.String() + "\n" + pretty.String(),
		"in a list":         "[\n" + export + ",\n" + export + "]",
		"on one line":       export + export,
		"gzip members":      zipped(t, "\ufeff"+export+"\n") + zipped(t, export),
		"among metrics":     export + "\n" + `{"resourceMetrics":[]}` + "\n{}\n" + export,
		"from Jaeger":       `{"result":` + export + "}\n" + export,
	} {
		spans, faults := read(t, text)
		assert.Equal(t, 2, spans, name)
		assert.Empty(t, faults, name)
	}
}

func TestBadDocumentIsNamedAndCostsOnlyItself(t *testing.T) {
	for bad, want := range map[string]string{
		export[:30]:     "cut off",
		export[:55]:     "cut off",
		"Error: failed": "not OTLP/JSON",
		`{"data":[]}`:   "not OTLP/JSON",
		`{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"my secret prompt"}]}]}]}`: "invalid OTLP/JSON",
		`{"resourceSpans":` + strings.Repeat("[", 1e6):                                    "nested over 200 deep",
	} {
		spans, faults := read(t, export+"\n\n"+bad+"\n"+export+"\n")
		assert.Equal(t, 2, spans, want)
		require.Len(t, faults, 1, want)
		assert.Regexp(t, `^in\.json:3: .*`+want, faults[0].Error())
		assert.NotContains(t, faults[0].Error(), "secret")
	}
}

func TestCutGzipGivesWhatCameBefore(t *testing.T) {
	spans, faults := read(t, zipped(t, export+"\n")+zipped(t, export)[:30])
	assert.Equal(t, 1, spans)
	require.Len(t, faults, 1)
	assert.False(t, faults[0].Expected)
}

func TestDynamoRecords(t *testing.T) {
	for name, want := range map[string]int{
		"request-trace.jsonl": 31, "request-trace.otlp-logs.jsonl": 27, "stderr.log": 17, "segments.000000.jsonl.gz": 21, "segments.000001.jsonl.gz": 6,
	} {
		spans, faults := read(t, file(t, "dynamo/"+name))
		assert.Equal(t, want, spans, name)
		if name == "segments.000001.jsonl.gz" {
			require.Len(t, faults, 1)
			assert.True(t, faults[0].Expected)
		} else {
			assert.Empty(t, faults, name)
		}
	}
}

func TestErrorOfTheTakerEndsTheReading(t *testing.T) {
	r := Reader{Take: func(Document) error { return os.ErrClosed }}
	assert.ErrorIs(t, r.Read(t.Context(), "in", strings.NewReader(strings.Repeat(export+"\n", 50_000))), os.ErrClosed)
}

func FuzzRead(f *testing.F) {
	f.Add(export + "\n" + export[:40])
	f.Add(file(f, "dynamo/segments.000001.jsonl.gz"))
	f.Add("{\n\"result\": " + export + "\n}")
	f.Fuzz(func(t *testing.T, text string) {
		_, faults := read(t, text)
		for _, fault := range faults {
			require.Positive(t, fault.Line)
			require.NotContains(t, fault.Error(), "\x1b")
		}
	})
}
