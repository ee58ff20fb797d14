package recording

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/goleak"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/phasetree/phasetree/internal/testing/workload"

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
		"lines":                 two,
		"no final newline":      strings.TrimSpace(two),
		"CRLF, blank lines":     "\r\n" + strings.ReplaceAll(two, "\n", " \r\n\r\n"),
		"byte-order marks":      "\ufeff" + export + "\n\ufeff" + export,
		"UTF-16":                utf16,
		"indented":              pretty.String() + "\n" + pretty.String(),
		"in a list":             "[\n" + export + ",\n" + export + "]",
		"on one line":           export + export,
		"gzip members":          zipped(t, "\ufeff"+export+"\n") + zipped(t, export),
		"among metrics":         export + "\n" + `{"resourceMetrics":[]}` + "\n{}\n" + export,
		"NULs":                  "\x00\x00\x00\x00\x00" + export + "\x00\x00" + export + "\x00",
		"zstd frames":           zstandard(export+"\n") + zstandard(export),
		"keys in another order": `{"metrics":{},"trace":` + export + "}\n" + `{"comment":"x",` + export[1:],
		"from Jaeger":           `{"result":` + export + "}\n" + export,
	} {
		spans, faults := read(t, text)
		assert.Equal(t, 2, spans, name)
		assert.Empty(t, faults, name)
	}
}

func TestBadDocumentIsNamedAndCostsOnlyItself(t *testing.T) {
	for bad, want := range map[string]string{
		export[:30]:                        "cut off",
		export[:55]:                        "cut off",
		"Error: failed":                    "text that is not JSON",
		`{"data":[{"id":"my secret"}]}`:    "JSON with the keys data",
		`{"batches":[my secret]}`:          "invalid OTLP/JSON",
		`{"traceId":"my secret","id":"1"}`: "invalid Zipkin JSON",
		`{"data":[{"spans":[{"traceID":"my secret"}]}]}`:                                             "invalid Jaeger JSON",
		`{"resourceSpans":[{"scopeSpans":[{"spans":[{}` + strings.Repeat(",{},null", 1e5) + `]}]}]}`: "mostly empty spans",
		`{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"my secret prompt"}]}]}]}`:            "invalid OTLP/JSON",
		`{"resourceSpans":` + strings.Repeat("[", 1e6):                                               "nested over 200 deep",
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
		"request-trace.jsonl": 32, "request-trace.otlp-logs.jsonl": 28, "stderr.log": 17, "segments.000000.jsonl.gz": 21, "segments.000001.jsonl.gz": 7,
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

func zstandard(text string) string {
	encoder, _ := zstd.NewWriter(nil)
	return string(encoder.EncodeAll([]byte(text), nil))
}

func framed(message string) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(len(message)))) + message
}

func protoExport(tb testing.TB) string {
	tb.Helper()
	data, err := new(ptrace.ProtoMarshaler).MarshalTraces(workload.Spec{Engine: "vllm", First: 1, Requests: 1, Tokens: 2}.Batches(1)[0])
	require.NoError(tb, err)
	return string(data)
}

func TestDocumentAfterOneThatIsCutAnywhereIsKept(t *testing.T) {
	record := string(testbed.Lines(t, "dynamo/request-trace.jsonl")[0])
	for _, good := range []string{export, `{"result":` + export + "}", `{"batches"` + strings.TrimPrefix(export, `{"resourceSpans"`), record} {
		want, _ := read(t, good)
		require.Positive(t, want)
		for cut := 1; cut < len(good); cut += 1 + cut/100*7 {
			for _, between := range []string{"", "\x00\x00\x00", "\n"} {
				spans, faults := read(t, good[:cut]+between+good+"\n"+good)
				require.Equal(t, 2*want, spans, "%q", good[:cut]+between)
				require.Len(t, faults, 1, "%q", good[:cut]+between)
				require.ErrorIs(t, faults[0].Err, errIncomplete)
			}
		}
	}
}

// endless is one string with no end. It counts what has been asked of it.
type endless struct{ given int }

func (e *endless) Read(p []byte) (int, error) {
	e.given += copy(p, bytes.Repeat([]byte("x"), min(len(p), 1<<20)))
	return min(len(p), 1<<20), nil
}

func TestEndlessDocumentIsRefusedAtTheLimit(t *testing.T) {
	source := new(endless)
	s := splitter{source: io.MultiReader(strings.NewReader(`{"a":"`), source)}
	p, _ := s.next()
	require.ErrorIs(t, p.err, errTooLong)
	assert.Less(t, source.given, maxDocument+2<<20)
	_, more := s.next()
	assert.False(t, more)
}

func TestLongLineThatComesInSmallReadsIsCopiedOnlyAFewTimes(t *testing.T) {
	line := `{"a":[` + strings.Repeat(`{"b":"0123456789"},`, 400_000) + `1]}`
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	p, _ := (&splitter{source: iotest.OneByteReader(strings.NewReader(line))}).next()
	runtime.ReadMemStats(&after)
	assert.Len(t, p.data, len(line))
	assert.Less(t, int(after.TotalAlloc-before.TotalAlloc), 4*len(line))
}

func TestBadBinaryExportIsNamed(t *testing.T) {
	good := framed(protoExport(t))
	empty := protowire.AppendBytes([]byte{0x0a}, protowire.AppendBytes([]byte{0x12}, bytes.Repeat([]byte{0x12, 0}, 1e5)))
	for want, c := range map[string]struct {
		rest  string
		spans int
	}{
		"cut off":               {good[:40], 1},
		"over 256 MiB":          {"\xff\xff\xff\xff" + good, 1},
		"invalid OTLP protobuf": {framed("\x0a\x7f") + good, 2},
		"zstd data is damaged":  {framed(zstandard(export)[:20]) + good, 2},
		"mostly empty":          {framed(string(empty)) + good, 2},
	} {
		spans, faults := read(t, good+c.rest)
		assert.Equal(t, c.spans, spans, want)
		require.Len(t, faults, 1, want)
		assert.Regexp(t, `^in\.json: export 2: .*`+want, faults[0].Error())
	}
}

func TestOtherFormatsAreNamedBesideThoseThatAreRead(t *testing.T) {
	for text, want := range map[string]string{
		"PK\x03\x04\x14\x00":                                            "a zip archive",
		"<!DOCTYPE html>\n<html>":                                       "HTML",
		"# HELP up Up.\nup{a=\"b\"} 1\n":                                "Prometheus metrics",
		`{"resourceLogs":[]}` + "\nError":                               "text that is not JSON",
		"traceID,spanID,name,duration\n":                                "CSV",
		protoExport(t):                                                  "protobuf without",
		`{"traces":[{"traceID":"ab"}]}`:                                 "a Tempo search result",
		`[{"traceId":"1","id":"1","binaryAnnotations":[]}]`:             "Zipkin's v1",
		`{"data":null,"errors":[{"code":404,"msg":"trace not found"}]}`: "error reply (trace not found)",
		`{"error":{"httpCode":404,"message":"No traces found"}}`:        "error reply (No traces found)",
	} {
		_, faults := read(t, text)
		require.Len(t, faults, 1, want)
		require.ErrorContains(t, faults[0], want)
		assert.ErrorContains(t, faults[0], formats)
	}
}

func TestLossyDownloadIsUsedAndReported(t *testing.T) {
	for text, want := range map[string]error{
		`{"trace":` + export + `,"status":"PARTIAL"}`:                                          errPartial,
		`{"batches":[{"instrumentationLibrarySpans":[{"spans":[{"events":[{"name":""}]}]}]}]}`: errNameless,
	} {
		spans, faults := read(t, text)
		assert.Equal(t, 1, spans)
		require.Len(t, faults, 1)
		assert.ErrorIs(t, faults[0].Err, want)
	}
}

const zipkinSpan = `{"timestamp":1800000000000000.2,"duration":920000.0000001,"traceId":"ab","id":"cd","localEndpoint":{"serviceName":"s"},
"annotations":[{"timestamp":1800000000000001,"value":"{\"retract\": {\"n\": 1}}"},{"timestamp":1800000000000002,"value":"a|b|c"}],
"tags":{"phasetree.instance":"0","queue":"1e-05","tokens":"20","rid":"1234","code":"007","probe":"True"}}`

func TestZipkinSpanOfAnSDKGetsItsTypesBack(t *testing.T) {
	traces, err := fromZipkin([]byte(zipkinSpan))
	require.NoError(t, err)
	span := testbed.Spans(traces)[0]
	assert.Equal(t, map[string]any{"phasetree.instance": "0", "queue": 1e-5, "tokens": int64(20), "rid": "1234", "code": "007", "probe": true}, span.Attributes().AsRaw())
	assert.Equal(t, map[string]any{"phasetree.instance": "0", "service.name": "s"}, span.Resource.Resource().Attributes().AsRaw())
	assert.EqualValues(t, 1800000000920000000, span.EndTimestamp())
	assert.Equal(t, []string{"retract", "a|b|c"}, []string{span.Events().At(0).Name(), span.Events().At(1).Name()})
}

func FuzzRead(f *testing.F) {
	f.Add(framed(protoExport(f)) + framed(zstandard(export)))
	f.Add("[" + zipkinSpan + "]")
	f.Add(`{"batches":[{"instrumentationLibrarySpans":[{"spans":[{"spanId":"ESIzRFVmd4g=","startTimeUnixNano":1.8e18,"events":[{}]}]}]}]}`)
	f.Add(`{"data":[{"spans":[{"traceID":"a","spanID":"b","processID":"p","tags":[{"key":"k","type":"int64","value":1}]}],"processes":{"p":{}}}]}`)
	f.Add(export + "\n" + export[:40])
	f.Add(file(f, "dynamo/segments.000001.jsonl.gz"))
	f.Add("{\n\"result\": " + export + "\n}")
	f.Fuzz(func(t *testing.T, text string) {
		_, faults := read(t, text)
		for _, fault := range faults {
			require.Positive(t, fault.At)
			require.NotContains(t, fault.Error(), "\x1b")
		}
	})
}
