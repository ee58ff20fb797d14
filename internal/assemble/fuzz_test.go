package assemble

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/testbed"
	"github.com/phasetree/phasetree/internal/workload"
)

func FuzzAssembler(f *testing.F) {
	seeds := []ptrace.Traces{
		batchOf(testbed.Spans(testbed.Batches(f, "sglang/abort.otlp.jsonl")...)...),
		testbed.Batches(f, "tensorrt-llm/disaggregated.otlp.jsonl")[3],
		batchOf(testbed.Spans(withRoles(testbed.Batches(f, pd))...)[:4]...),
	}
	for _, name := range workload.Engines {
		seeds = append(seeds, workload.Spec{Engine: name, First: 1, Requests: 1, Tokens: 2}.Batches(100)...)
	}
	for _, td := range seeds {
		data, err := new(ptrace.ProtoMarshaler).MarshalTraces(td)
		require.NoError(f, err)
		f.Add(data, false)
		f.Add(data, true)
	}
	f.Fuzz(func(t *testing.T, data []byte, drop bool) {
		td, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(data)
		if err != nil {
			return
		}
		in, keys := testbed.Spans(td), map[engine.Key]bool{}
		for _, s := range in {
			if !isPhase(s) {
				keys[engine.KeyOf(s.Span)] = true
			}
		}
		out := newRig(t, Settings{DropDetail: drop, CopyAttributes: []string{"rid"}}).send(td).finish()
		if !drop {
			require.GreaterOrEqual(t, len(out), len(in))
		}
		// With one id on two spans, a phase's parent cannot be told.
		if len(keys) == len(in) {
			requireSound(t, out)
		}
	})
}
