package intake

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/phasetree/phasetree/internal/testing/workload"
)

var full = weigher{limit: heaviestRequest}

// nest puts content under a path of message fields.
func nest(content []byte, path ...protowire.Number) []byte {
	for _, number := range slices.Backward(path) {
		content = protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
	}
	return content
}

// flood repeats the last field of a path, empty.
func flood(n int, path ...protowire.Number) []byte {
	return nest(bytes.Repeat(nest(nil, path[len(path)-1]), n), path[:len(path)-1]...)
}

var decoders = map[*shape]func([]byte) (any, error){
	tracesShape:  func(data []byte) (any, error) { return new(ptrace.ProtoUnmarshaler).UnmarshalTraces(data) },
	logsShape:    func(data []byte) (any, error) { return new(plog.ProtoUnmarshaler).UnmarshalLogs(data) },
	metricsShape: func(data []byte) (any, error) { return new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(data) },
}

func retained(t *testing.T, s *shape, data []byte) int {
	t.Helper()
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	decoded, err := decoders[s](data)
	require.NoError(t, err)
	runtime.GC()
	runtime.ReadMemStats(&after)
	runtime.KeepAlive(decoded)
	runtime.KeepAlive(data)
	return int(after.HeapAlloc) - int(before.HeapAlloc)
}

// This also shows that the shapes name every repeated field by its right number.
func TestWeightIsNearWhatDecodingKeeps(t *testing.T) {
	type path = []protowire.Number
	for s, paths := range map[*shape][]path{
		tracesShape: {
			{1}, {1, 2}, {1, 1000}, {1, 1, 1}, {1, 1, 3}, {1, 1, 3, 3}, {1, 2, 1, 3}, {1, 2, 2}, {1, 2, 2, 9}, {1, 2, 2, 11}, {1, 2, 2, 11, 3},
			{1, 2, 2, 13}, {1, 2, 2, 13, 4}, {1, 2, 2, 9, 2, 5, 1}, {1, 2, 2, 9, 2, 6, 1},
		},
		logsShape: {{1, 2, 2}, {1, 2, 2, 6}, {1, 2, 2, 5, 5, 1}},
		metricsShape: {
			{1, 2, 2}, {1, 2, 2, 12}, {1, 2, 2, 5, 1}, {1, 2, 2, 7, 1, 5}, {1, 2, 2, 7, 1, 7}, {1, 2, 2, 9, 1}, {1, 2, 2, 9, 1, 8, 7},
			{1, 2, 2, 10, 1}, {1, 2, 2, 10, 1, 1}, {1, 2, 2, 10, 1, 11}, {1, 2, 2, 11, 1}, {1, 2, 2, 11, 1, 6},
		},
	} {
		for _, p := range paths {
			data := flood(20_000, p...)
			weight, why := full.proto(data, s, 0)
			require.Nil(t, why)
			assert.LessOrEqual(t, weight, heaviestPerByte*len(data))
			assert.InDelta(t, 1, float64(retained(t, s, data))/float64(weight), 0.5, "%v", p)
		}
	}
}

func TestFloodsAndNestingAreRefused(t *testing.T) {
	_, why := full.proto(flood(1_000_000, 1, 2, 2), tracesShape, 0)
	require.Equal(t, tooHeavy(heaviestRequest), why)
	_, why = full.proto(nest(nest(nil, slices.Repeat([]protowire.Number{5, 1}, 1000)...), 1, 2, 2, 9, 2), tracesShape, 0)
	require.Equal(t, errTooDeep, why)
	_, why = full.proto([]byte("\x0a\xff"), tracesShape, 0)
	require.Equal(t, errNotProto, why)
	for _, item := range []string{"{},", "0,", `"",`, "["} {
		_, why = full.json([]byte(`{"a":[` + strings.Repeat(item, 16<<20/len(item))))
		require.Equal(t, tooHeavy(heaviestRequest), why, item)
	}
}

func TestLargeRealExportsPass(t *testing.T) {
	const size = 20 << 20
	for _, name := range workload.Engines {
		td := workload.Spec{Engine: name, Requests: 8, Tokens: 200}.Batches(1 << 20)[0]
		data, err := new(ptrace.ProtoMarshaler).MarshalTraces(td)
		require.NoError(t, err)
		weight, why := full.proto(data, tracesShape, 0)
		require.Nil(t, why)
		assert.Less(t, weight*size/len(data), heaviestRequest, name)

		if name == "triton" { // The one engine that sends JSON.
			data, err = new(ptrace.JSONMarshaler).MarshalTraces(td)
			require.NoError(t, err)
			weight, why = full.json(data)
			require.Nil(t, why)
			assert.Less(t, weight*(maxBodyMiB<<20)/len(data), heaviestRequest)
		}
	}
}

// nested is a value in JSON, with a map for each m and an array for each a.
func nested(levels, innermost string) string {
	for _, level := range slices.Backward([]byte(levels)) {
		if level == 'm' {
			innermost = `{"kvlistValue":{"values":[{"key":"}\"{","value":` + innermost + `}]}}`
		} else {
			innermost = `{"arrayValue":{"values":[` + innermost + `]}}`
		}
	}
	return innermost
}

const spanWith = `{"resourceSpans":[{"scopeSpans":[{"spans":[{"attributes":[{"key":"k","value":%s}]}]}]}]}`

// stored is what a queue would write for a request in JSON.
func stored(s *signal, data []byte) ([]byte, error) {
	r, _ := s.request(Consumers{}, nil)
	if err := r.UnmarshalJSON(data); err != nil {
		return nil, err
	}
	return r.(interface{ MarshalProto() ([]byte, error) }).MarshalProto()
}

func TestTheDepthLimitIsExactlyWhatCanBeReadBack(t *testing.T) {
	places := map[string]*signal{
		spanWith: traces,
		`{"resourceSpans":[{"resource":{"attributes":[{"\u0076alue":%s}]}}]}`:                                                                   traces,
		`{"resourceSpans":[{"scopeSpans":[{"spans":[{"events":[{"attributes":[{"value":%s}]}]}]}]}]}`:                                           traces,
		`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":%s}]}]}]}`:                                                                       logs,
		`{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"sum":{"dataPoints":[{"exemplars":[{"filteredAttributes":[{"value":%s}]}]}]}}]}]}]}`: metrics,
	}
	random, verdicts := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	for range 100 {
		var levels strings.Builder
		for depth, goal := 0, 92+random.IntN(10); depth < goal; {
			kind := random.IntN(2)
			levels.WriteByte("am"[kind])
			depth += 2 + kind
		}
		for _, innermost := range []string{`{"intValue":1}`, `{"arrayValue":{}}`, `{"kvlistValue":{"values":[{"key":"no value"}]}}`} {
			for place, s := range places {
				asJSON := fmt.Appendf(nil, place, nested(levels.String(), innermost))
				asProto, err := stored(s, asJSON)
				require.NoError(t, err)
				_, err = decoders[s.shape](asProto)
				verdicts[err == nil]++

				_, byJSON := full.json(asJSON)
				_, byProto := full.proto(asProto, s.shape, outsideValue)
				_, byDepth := weigher{limit: heaviestRequest, depthOnly: true}.proto(asProto, s.shape, outsideValue)
				var want *refusal
				if err != nil {
					want = errTooDeep
				}
				require.Equal(t, []*refusal{want, want, want}, []*refusal{byJSON, byProto, byDepth}, "%s", asJSON)
			}
		}
	}
	assert.Greater(t, min(verdicts[true], verdicts[false]), 300)
}

// pdata decodes this, but writes it again with an empty value, one level too deep.
func TestAnAttributeWithNoValueNeedsRoomForOne(t *testing.T) {
	data := nest(nest(nil, slices.Repeat([]protowire.Number{2, 6, 1}, 33)...), 1, 2, 2, 9)
	_, why := weigher{limit: heaviestRequest, depthOnly: true}.proto(data, tracesShape, outsideValue)
	assert.Equal(t, errTooDeep, why)
}

func TestJSONThatWouldBeReadOnlyInPartIsRefused(t *testing.T) {
	whole := fmt.Sprintf(spanWith, `{"stringValue":""}`)
	for _, data := range []string{whole + "\n" + whole, whole[:len(whole)-1], `{"":0,` + whole[1:]} {
		_, why := full.json([]byte(data))
		assert.Equal(t, errNotJSON, why, data)
	}
	_, why := full.json([]byte(" " + whole + "\r\n"))
	assert.Nil(t, why)
}

func FuzzWeighProto(f *testing.F) {
	f.Add(workload.Encode(workload.Spec{Engine: "triton", Requests: 1, Tokens: 2}.Batches(10)[0])[0].Round(1))
	f.Add(flood(5, 1, 1000, 2))
	f.Add(nest(nest(nil, slices.Repeat([]protowire.Number{2, 6, 1}, 32)...), 1, 2, 2, 9))
	f.Fuzz(func(t *testing.T, data []byte) {
		weight, why := full.proto(data, tracesShape, outsideValue)
		_, byDepth := weigher{limit: heaviestRequest, depthOnly: true}.proto(data, tracesShape, outsideValue)
		td, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(data)
		if why == nil {
			require.Nil(t, byDepth)
			require.LessOrEqual(t, weight, heaviestPerByte*len(data))
		}
		if why == nil && err == nil {
			require.GreaterOrEqual(t, weight, 232*td.SpanCount())
		}
		if byDepth == nil && err == nil {
			again, err := new(ptrace.ProtoMarshaler).MarshalTraces(td)
			require.NoError(t, err)
			_, err = decoders[tracesShape](again)
			require.NoError(t, err)
		}
	})
}

func FuzzWeighJSON(f *testing.F) {
	f.Add(fmt.Appendf(nil, spanWith, nested(strings.Repeat("m", 32)+"a", "{}")))
	f.Add(fmt.Appendf(nil, spanWith, nested(strings.Repeat("a", 50), "{}")))
	f.Add([]byte(`{"resourceSpans":[{"scopeSpans":[{"spans":[{},{"name":"\\"},null]}]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, why := full.json(data); why != nil {
			return
		}
		if asProto, err := stored(traces, data); err == nil {
			_, err = decoders[tracesShape](asProto)
			require.NoError(t, err)
		}
	})
}
