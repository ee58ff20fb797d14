package assemble

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/attr"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/testbed"
	"github.com/phasetree/phasetree/internal/workload"
)

const seeds = 4

func forEachCapture(t *testing.T, test func(t *testing.T, batches []ptrace.Traces)) {
	t.Helper()
	for _, name := range append(captures(t, "sglang", "tensorrt-llm", "triton", "tgi"), "vllm/basic.otlp.jsonl", "vllm/decoy.otlp.jsonl") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, testbed.Batches(t, name))
		})
	}
}

// scramble shuffles spans, cuts them into new batches, and repeats some of those.
func scramble(random *rand.Rand, batches []ptrace.Traces) (out []ptrace.Traces) {
	spans := testbed.Spans(batches...)
	random.Shuffle(len(spans), func(i, j int) { spans[i], spans[j] = spans[j], spans[i] })
	for chunk := range slices.Chunk(spans, 1+random.IntN(12)) {
		out = append(out, batchOf(chunk...))
		if random.IntN(4) == 0 {
			out = append(out, out[random.IntN(len(out))])
		}
	}
	return out
}

func TestEngineSpansLeaveAtOnceAndUnchanged(t *testing.T) {
	forEachCapture(t, func(t *testing.T, batches []ptrace.Traces) {
		t.Helper()
		r := newRig(t, Settings{KeepContent: true})
		for _, td := range batches {
			in, out := testbed.Spans(td), slices.DeleteFunc(testbed.Spans(r.offer(clone(td), true)), isPhase)
			require.Len(t, out, len(in))
			for i := range in {
				assert.Subset(t, out[i].Attributes().AsRaw(), in[i].Attributes().AsRaw())
				bare := ptrace.NewSpan()
				out[i].CopyTo(bare)
				in[i].Attributes().CopyTo(bare.Attributes())
				assert.Equal(t, batchOf(in[i]), batchOf(testbed.Span{Span: bare, Resource: out[i].Resource, Scope: out[i].Scope}))
			}
		}
		requireSound(t, r.finish())
	})
}

func TestAnyOrderGivesTheSamePhases(t *testing.T) {
	forEachCapture(t, func(t *testing.T, batches []ptrace.Traces) {
		t.Helper()
		want := allPhases(newRig(t, Settings{}).send(batches...).finish())
		require.NotEmpty(t, want)
		for seed := range uint64(seeds) {
			random := rand.New(rand.NewPCG(seed, 0))
			assert.Equal(t, want, allPhases(newRig(t, Settings{}).send(scramble(random, batches)...).finish()), "seed %d", seed)
		}
	})
}

func TestRefusedBatchGivesTheSamePhasesOnce(t *testing.T) {
	forEachCapture(t, func(t *testing.T, batches []ptrace.Traces) {
		t.Helper()
		clean := newRig(t, Settings{}).send(batches...)
		want := clean.finish()
		for _, retry := range []func(sent, refused ptrace.Traces) ptrace.Traces{
			func(sent, _ ptrace.Traces) ptrace.Traces { return clone(sent) },
			func(_, refused ptrace.Traces) ptrace.Traces { return refused },
		} {
			r := newRig(t, Settings{})
			for _, td := range batches {
				r.offer(retry(td, r.offer(clone(td), false)), true)
			}
			got := r.finish()
			assert.Len(t, got, len(want))
			assert.Equal(t, allPhases(want), allPhases(got))
		}
	})
}

func TestRepeatAfterTheWaitGivesTheSamePhases(t *testing.T) {
	forEachCapture(t, func(t *testing.T, batches []ptrace.Traces) {
		t.Helper()
		r := newRig(t, Settings{}).send(batches...)
		first := r.finish()
		r.out = nil
		// Only the request spans come again, so nothing but memory can give their phases.
		marked := map[engine.Key]bool{}
		for _, s := range first {
			marked[engine.KeyOf(s.Span)] = s.Attr(attr.Engine) != ""
		}
		r.send(without(testbed.Spans(batches...), func(s testbed.Span) bool { return !marked[engine.KeyOf(s.Span)] }))
		assert.Equal(t, allPhases(first), allPhases(r.finish()))
	})
}

func TestSecondPassChangesNothing(t *testing.T) {
	forEachCapture(t, func(t *testing.T, batches []ptrace.Traces) {
		t.Helper()
		first := newRig(t, Settings{}).send(batches...).pass(wait).out
		assert.Equal(t, batchOf(testbed.Spans(first...)...), batchOf(newRig(t, Settings{}).send(first...).finish()...))
	})
}

func TestDroppingDetailKeepsPhasesAndErrorsAndLeavesNoOrphan(t *testing.T) {
	forEachCapture(t, func(t *testing.T, batches []ptrace.Traces) {
		t.Helper()
		want := allPhases(newRig(t, Settings{}).send(batches...).finish())
		orders := [][]ptrace.Traces{batches}
		for seed := range uint64(seeds) {
			orders = append(orders, scramble(rand.New(rand.NewPCG(seed, 1)), batches))
		}
		for _, order := range orders {
			out := newRig(t, Settings{DropDetail: true}).send(order...).finish()
			assert.Equal(t, want, allPhases(out))
			dropped := map[engine.Key]testbed.Span{}
			for _, s := range testbed.Spans(batches...) {
				dropped[engine.KeyOf(s.Span)] = s
			}
			for _, s := range out {
				delete(dropped, engine.KeyOf(s.Span))
			}
			for _, s := range out {
				_, orphan := dropped[engine.ParentKey(s.Span)]
				assert.False(t, orphan, s.Name())
				assert.NotContains(t, []string{"decode_loop", "send_generation", "batch", "generate_token"}, s.Name())
			}
			for _, s := range dropped {
				assert.False(t, engine.Failed(s.Span) && s.Attr("thread_label") != "DP Controller", "%s showed an error", s.Name())
			}
		}
	})
}

func TestDroppingDetailSavesMostBytes(t *testing.T) {
	for _, c := range []struct {
		engine, what string
		batches      []ptrace.Traces
	}{
		{"sglang", "captured", testbed.Batches(t, "sglang/unified-level3.otlp.jsonl")},
		{"sglang", "500 tokens", workload.Spec{Engine: "sglang", Requests: 1, Tokens: 500}.Batches(64)},
		{"tgi", "captured", testbed.Batches(t, "tgi/with-batch-traces.otlp.jsonl")},
		{"tgi", "500 tokens", workload.Spec{Engine: "tgi", Requests: 1, Tokens: 500}.Batches(512)},
	} {
		size := func(r *rig) (bytes int) {
			for _, td := range r.send(c.batches...).pass(wait).out {
				bytes += new(ptrace.ProtoMarshaler).TracesSize(td)
			}
			return bytes
		}
		dropping := newRig(t, Settings{DropDetail: true})
		all, rest := size(newRig(t, Settings{})), size(dropping)
		t.Logf("%s, %s: %d bytes kept of %d", c.engine, c.what, rest, all)
		assert.Less(t, rest, all/2)
		assert.InEpsilon(t, all-rest, dropping.stats(c.engine).DroppedBytes.Load(), 0.1)
	}
}
