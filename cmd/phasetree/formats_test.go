package main

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/jaegertracing/jaeger-idl/model/v1"
	"github.com/open-telemetry/opentelemetry-collector-contrib/exporter/fileexporter"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/translator/jaeger"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/translator/zipkin/zipkinv2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/exporter/exportertest"
	"go.opentelemetry.io/collector/featuregate"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/cli/explain"
	"github.com/phasetree/phasetree/internal/cli/recording"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// requestsIn explains a file, and gives its requests by span id.
func requestsIn(t *testing.T, text string, args ...string) map[string]explain.Request {
	t.Helper()
	requests := map[string]explain.Request{}
	for _, r := range explainJSON(t, text, append(args, "--slowest", "10000")...).Slowest {
		requests[r.SpanID] = r
	}
	return requests
}

// assertSame allows for times that were cut to microseconds, and so for phases too short to survive that.
func assertSame(t *testing.T, want, got map[string]explain.Request) {
	t.Helper()
	const rounding = 5e-6
	long := func(r explain.Request) (labels []string, times []float64) {
		labels = []string{r.Engine, r.Model, r.Role, r.Instance, r.RequestID, r.TraceID, r.Error, r.Note}
		for _, count := range []*int64{r.InputTokens, r.OutputTokens} {
			if count != nil {
				labels = append(labels, fmt.Sprint(*count))
			}
		}
		for _, p := range r.Phases {
			if p.Duration > rounding {
				labels, times = append(labels, p.Phase, p.Timing, p.Error), append(times, p.Offset, p.Duration)
			}
		}
		return labels, append(times, r.Duration)
	}
	require.Len(t, got, len(want))
	for id, r := range want {
		wantLabels, wantTimes := long(r)
		gotLabels, gotTimes := long(got[id])
		require.Equal(t, wantLabels, gotLabels, id)
		require.InDeltaSlice(t, wantTimes, gotTimes, rounding, id)
	}
}

func TestEveryCaptureGivesTheSamePhasesFromEveryBackend(t *testing.T) {
	var paths []string
	for _, pattern := range []string{"*/*.otlp.jsonl*", "*/*/*.otlp.jsonl*"} {
		found, err := filepath.Glob(testbed.Capture(t, pattern))
		require.NoError(t, err)
		paths = append(paths, found...)
	}
	require.NotEmpty(t, paths)
	for _, path := range paths {
		name, whole := strings.TrimPrefix(path, testbed.Path(t, "internal", "engine")+"/"), ptrace.NewTraces()
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		reader := recording.Reader{
			Take: func(doc recording.Document) error {
				doc.Traces.ResourceSpans().MoveAndAppendTo(whole.ResourceSpans())
				return nil
			},
			Fault: func(fault recording.Fault) { t.Error(fault) },
		}
		require.NoError(t, reader.Read(t.Context(), name, bytes.NewReader(data)))
		want := requestsIn(t, asLines(t, whole))
		for backend, write := range map[string]func(*testing.T, ptrace.Traces) string{
			"Jaeger": asJaeger, "Zipkin": asZipkin, "Tempo v1": asTempoV1, "Tempo v2": asTempoV2, "Grafana": asGrafana,
		} {
			t.Run(name+"/"+backend, func(t *testing.T) { assertSame(t, want, requestsIn(t, write(t, whole))) })
		}
	}
}

func TestDownloadFromRealJaeger(t *testing.T) {
	var recorded []ptrace.Traces
	for _, name := range []string{"vllm/basic", "sglang/v0.5.18-abort", "triton/llm", "tgi/requests", "tensorrtllm/disaggregated"} {
		recorded = append(recorded, testbed.Batches(t, name+".otlp.jsonl")...)
	}
	assertSame(t, requestsIn(t, asLines(t, recorded...)), requestsIn(t, "", "testdata/jaeger-ui.json.gz"))
}

func asZipkin(t *testing.T, td ptrace.Traces) string {
	t.Helper()
	data, err := zipkinv2.NewJSONTracesMarshaler().MarshalTraces(td)
	require.NoError(t, err)
	return string(data)
}

func asJaeger(t *testing.T, td ptrace.Traces) string {
	t.Helper()
	type object = map[string]any
	tags := func(tags []model.KeyValue) (out []object) {
		for _, tag := range tags {
			out = append(out, object{"key": tag.Key, "type": strings.ToLower(tag.VType.String()), "value": tag.Value()})
		}
		return out
	}
	var spans []object
	processes := object{}
	for i, batch := range jaeger.ProtoFromTraces(td) {
		process := fmt.Sprintf("p%04d", i)
		processes[process] = object{"serviceName": batch.Process.ServiceName, "tags": tags(batch.Process.Tags)}
		for _, s := range batch.Spans {
			var references, logs []object
			for _, r := range s.References {
				references = append(references, object{"refType": r.RefType.String(), "traceID": r.TraceID.String(), "spanID": r.SpanID.String()})
			}
			for _, l := range s.Logs {
				logs = append(logs, object{"timestamp": l.Timestamp.UnixMicro(), "fields": tags(l.Fields)})
			}
			spans = append(spans, object{
				"traceID": s.TraceID.String(), "spanID": s.SpanID.String(), "operationName": s.OperationName, "processID": process,
				"startTime": s.StartTime.UnixMicro(), "duration": s.Duration.Microseconds(), "tags": tags(s.Tags), "references": references, "logs": logs,
			})
		}
	}
	data, err := json.Marshal(object{"data": []object{{"spans": spans, "processes": processes}}, "errors": nil})
	require.NoError(t, err)
	return string(data)
}

// rewrite changes the quoted values of some keys.
func rewrite(text, keys string, change func(string) string) string {
	return regexp.MustCompile(`"(`+keys+`)":"\w*"`).ReplaceAllStringFunc(text, func(field string) string {
		key, value, _ := strings.Cut(field, ":")
		return key + ":" + change(strings.Trim(value, `"`))
	})
}

func withBase64IDs(t *testing.T, td ptrace.Traces) string {
	t.Helper()
	return rewrite(asLines(t, td), "traceId|spanId|parentSpanId", func(id string) string {
		raw, err := hex.DecodeString(id)
		require.NoError(t, err)
		return `"` + base64.StdEncoding.EncodeToString(raw) + `"`
	})
}

func asTempoV1(t *testing.T, td ptrace.Traces) string {
	t.Helper()
	return strings.Replace(withBase64IDs(t, td), "resourceSpans", "batches", 1)
}

func asTempoV2(t *testing.T, td ptrace.Traces) string {
	t.Helper()
	return `{"trace":` + withBase64IDs(t, td) + `,"metrics":{"inspectedBytes":"1"}}`
}

// asGrafana has the event names of older versions, and JavaScript's numbers.
func asGrafana(t *testing.T, source ptrace.Traces) string {
	t.Helper()
	td := ptrace.NewTraces()
	source.CopyTo(td)
	for _, span := range testbed.Spans(td) {
		for _, event := range span.Events().All() {
			event.Attributes().PutStr("message", event.Name())
			event.SetName("")
		}
	}
	text := rewrite(asLines(t, td), `\w*[tT]imeUnixNano`, func(digits string) string {
		number, err := strconv.ParseFloat(digits, 64)
		require.NoError(t, err)
		return fmt.Sprint(number)
	})
	return strings.NewReplacer(`"resourceSpans"`, `"batches"`, `"scopeSpans"`, `"instrumentationLibrarySpans"`, `"scope"`, `"instrumentationLibrary"`).Replace(text)
}

// export has the real file exporter write traces, metrics and logs to one file.
func export(t *testing.T, format, compression string, traces []ptrace.Traces, logs []plog.Logs) string {
	t.Helper()
	factory := fileexporter.NewFactory()
	cfg, set := factory.CreateDefaultConfig().(*fileexporter.Config), exportertest.NewNopSettings(factory.Type())
	cfg.Path, cfg.FormatType, cfg.Compression = filepath.Join(t.TempDir(), "out"), format, compression
	toTraces, err := factory.CreateTraces(t.Context(), set, cfg)
	require.NoError(t, err)
	toMetrics, err := factory.CreateMetrics(t.Context(), set, cfg)
	require.NoError(t, err)
	toLogs, err := factory.CreateLogs(t.Context(), set, cfg)
	require.NoError(t, err)
	require.NoError(t, toTraces.Start(t.Context(), componenttest.NewNopHost()))

	metrics := pmetric.NewMetrics()
	gauge := metrics.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Metrics().AppendEmpty()
	gauge.SetName("as.long.as.an.id")
	gauge.SetEmptyGauge().DataPoints().AppendEmpty().SetIntValue(1)
	require.NoError(t, toMetrics.ConsumeMetrics(t.Context(), metrics))
	for _, td := range traces {
		require.NoError(t, toTraces.ConsumeTraces(t.Context(), td))
	}
	for _, ld := range logs {
		require.NoError(t, toLogs.ConsumeLogs(t.Context(), ld))
	}
	require.NoError(t, toTraces.Shutdown(t.Context()))
	data, err := os.ReadFile(cfg.Path)
	require.NoError(t, err)
	return string(data)
}

func TestWhateverTheFileExporterWritesIsRead(t *testing.T) {
	const records, gate = "dynamo/request-trace.otlp-logs.jsonl", "exporter.file.nativeCompression"
	var logs []plog.Logs
	for _, line := range testbed.Lines(t, records) {
		ld, err := new(plog.JSONUnmarshaler).UnmarshalLogs(line)
		require.NoError(t, err)
		logs = append(logs, ld)
	}
	want, backend := requestsIn(t, "", testbed.Capture(t, replayed), testbed.Capture(t, records)), testbed.StartBackend(t)
	for _, wholeFile := range []bool{true, false} {
		require.NoError(t, featuregate.GlobalRegistry().Set(gate, wholeFile))
		for _, format := range []string{"json", "proto"} {
			for _, compression := range []string{"", "zstd"} {
				t.Run(fmt.Sprint(format, "/", compression, "/", wholeFile), func(t *testing.T) {
					file := export(t, format, compression, testbed.Batches(t, replayed), logs)
					assert.Equal(t, want, requestsIn(t, file))
					_, notes, err := execute(t, file, "replay", "--to", backend.GRPC)
					require.NoError(t, err)
					assert.Contains(t, notes, "Skipped 1 export of metrics")
				})
			}
		}
	}
}
