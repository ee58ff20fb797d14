package vllm_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

func TestPromises(t *testing.T) {
	spantest.Promises(t, "vllm/basic.otlp.jsonl", "vllm/0.36/queueing.otlp.jsonl", "vllm/0.36/decoy.otlp.jsonl")
}

func TestGolden(t *testing.T) { spantest.Golden(t, "vllm/basic.otlp.jsonl") }

func TestPhasesLieOnTheEnginesOwnStamps(t *testing.T) {
	var errs []time.Duration
	for _, name := range []string{"basic", "queueing", "preemption", "0.36/basic", "0.36/queueing", "0.36/one-token", "0.36/decoy"} {
		capture := "vllm/" + name + ".otlp.jsonl"
		found := spantest.PhasesOf(spantest.New(t, assemble.Settings{}).Send(testbed.Batches(t, capture)...).Finish())
		for key, row := range spantest.TruthOf(t, capture) {
			stamps := slices.Compact([]uint64{row.Queued, row.Scheduled, row.FirstToken, row.LastToken})
			require.Len(t, found[key], len(stamps)-1)
			for i, got := range found[key] {
				assert.Equal(t, []string{"prefill_waiting", "prefill_forward", "decode_forward"}[i], got.Name())
				assert.InDelta(t, stamps[i+1]-stamps[i], spantest.Length(got), float64(5*time.Microsecond))
				errs = append(errs, spantest.Nanos(got.StartTimestamp(), stamps[i]))
			}
		}
	}
	slices.Sort(errs)
	assert.Less(t, errs[len(errs)/2], 2*time.Millisecond)
	assert.Less(t, errs[len(errs)*99/100], 10*time.Millisecond)
}

func TestIsKnownUnderAnotherName(t *testing.T) {
	span := spantest.OneRequest("vllm")[0]
	span.SetName("chat llama")
	assert.Equal(t, spantest.Whole, spantest.Outline(spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(span)).Finish()))
}
