package assemble_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

func FuzzAssembler(f *testing.F) {
	seeds := []ptrace.Traces{
		spantest.BatchOf(testbed.Spans(testbed.Batches(f, "sglang/pd-abort.otlp.jsonl")...)...),
		testbed.Batches(f, "tensorrtllm/disaggregated.otlp.jsonl")[3],
		spantest.BatchOf(testbed.Spans(testbed.Batches(f, "vllm/pd.otlp.jsonl")...)[:4]...),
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
		in, keys := testbed.Spans(td), map[spanio.Key]bool{}
		for _, s := range in {
			if !spantest.IsPhase(s) {
				keys[spanio.KeyOf(s.Span)] = true
			}
		}
		out := spantest.New(t, assemble.Settings{DropDetail: drop, CopyAttributes: []string{"rid"}}).Send(td).Finish()
		if !drop {
			require.GreaterOrEqual(t, len(out), len(in))
		}
		// With one id on two spans, a phase's parent cannot be told.
		if len(keys) == len(in) {
			spantest.RequireSound(t, out)
		}
	})
}
