package admit

import (
	"bytes"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/phasetree/phasetree/internal/testing/workload"
)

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
	traces:  func(data []byte) (any, error) { return new(ptrace.ProtoUnmarshaler).UnmarshalTraces(data) },
	logs:    func(data []byte) (any, error) { return new(plog.ProtoUnmarshaler).UnmarshalLogs(data) },
	metrics: func(data []byte) (any, error) { return new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(data) },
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
		traces: {
			{1}, {1, 2}, {1, 1000}, {1, 1, 1}, {1, 1, 3}, {1, 1, 3, 3}, {1, 2, 1, 3}, {1, 2, 2}, {1, 2, 2, 9}, {1, 2, 2, 11}, {1, 2, 2, 11, 3},
			{1, 2, 2, 13}, {1, 2, 2, 13, 4}, {1, 2, 2, 9, 2, 5, 1}, {1, 2, 2, 9, 2, 6, 1},
		},
		logs: {{1, 2, 2}, {1, 2, 2, 6}, {1, 2, 2, 5, 5, 1}},
		metrics: {
			{1, 2, 2}, {1, 2, 2, 12}, {1, 2, 2, 5, 1}, {1, 2, 2, 7, 1, 5}, {1, 2, 2, 7, 1, 7}, {1, 2, 2, 9, 1}, {1, 2, 2, 9, 1, 8, 7},
			{1, 2, 2, 10, 1}, {1, 2, 2, 10, 1, 1}, {1, 2, 2, 10, 1, 11}, {1, 2, 2, 11, 1}, {1, 2, 2, 11, 1, 6},
		},
	} {
		for _, p := range paths {
			data := flood(20_000, p...)
			weight, err := weighProto(data, s, 0)
			require.NoError(t, err)
			assert.LessOrEqual(t, weight, heaviestPerByte*len(data))
			assert.InDelta(t, 1, float64(retained(t, s, data))/float64(weight), 0.5, "%v", p)
		}
	}
}

func TestFloodsAndNestingAreRefused(t *testing.T) {
	_, err := weighProto(flood(1_000_000, 1, 2, 2), traces, 0)
	require.ErrorIs(t, err, errTooHeavy)
	_, err = weighProto(nest(nest(nil, slices.Repeat([]protowire.Number{5, 1}, 1000)...), 1, 2, 2, 9, 2), traces, 0)
	require.ErrorIs(t, err, errTooDeep)
	_, err = weighProto([]byte("\x0a\xff"), traces, 0)
	require.ErrorIs(t, err, errMalformed)
	for _, item := range []string{"{},", "0,", `",`, `{"arrayValue":{"values":[`} {
		_, err = weighJSON(bytes.Repeat([]byte(item), 16<<20/len(item)))
		require.ErrorIs(t, err, errTooHeavy, item)
	}
}

func TestLargeRealExportsPass(t *testing.T) {
	const size = 20 << 20
	for _, name := range workload.Engines {
		td := workload.Spec{Engine: name, Requests: 8, Tokens: 200}.Batches(1 << 20)[0]
		data, err := new(ptrace.ProtoMarshaler).MarshalTraces(td)
		require.NoError(t, err)
		weight, err := weighProto(data, traces, 0)
		require.NoError(t, err)
		assert.Less(t, weight*size/len(data), maxRequest, name)

		if name == "triton" { // The one engine that sends JSON.
			data, err = new(ptrace.JSONMarshaler).MarshalTraces(td)
			require.NoError(t, err)
			weight, err = weighJSON(data)
			require.NoError(t, err)
			assert.Less(t, weight*MaxBody/len(data), maxRequest)
		}
	}
}

func FuzzWeigh(f *testing.F) {
	data, err := new(ptrace.ProtoMarshaler).MarshalTraces(workload.Spec{Engine: "triton", Requests: 1, Tokens: 2}.Batches(10)[0])
	require.NoError(f, err)
	f.Add(data)
	f.Add(flood(5, 1, 1000, 2))
	f.Fuzz(func(t *testing.T, data []byte) {
		weight, err := weighProto(data, traces, 0)
		if err != nil {
			return
		}
		if td, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(data); err == nil {
			require.GreaterOrEqual(t, weight, 232*td.SpanCount())
		}
	})
}
