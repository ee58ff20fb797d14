package vllm_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

const pd, busy, decoy = "vllm/pd.otlp.jsonl", "vllm/pd-busy.otlp.jsonl", "vllm/decoy.otlp.jsonl"

func withRoles(batches []ptrace.Traces) []ptrace.Traces {
	for _, s := range testbed.Spans(batches...) {
		attrs := s.Resource.Resource().Attributes()
		attrs.PutStr(attr.Role, map[string]string{"a": "prefill", "b": "decode"}[spanio.TextOf(attrs, attr.ServiceInstanceID)])
	}
	return batches
}

// transferRatios gives estimated over true transfer for each decode leg, sorted; 0 for none.
func transferRatios(t *testing.T, spans []testbed.Span, rows map[spanio.Key]spantest.Truth) (ratios []float64) {
	t.Helper()
	found := spantest.PhasesOf(spans)
	for key, row := range rows {
		var transfer time.Duration
		for _, p := range found[key] {
			if p.Attr(attr.Phase) == "kv_transfer" {
				transfer = spantest.Length(p)
				assert.Equal(t, "estimated", p.Attr(attr.Timing))
				assert.Equal(t, "decode", p.Attr(attr.Role))
			}
			assert.False(t, transfer > 0 && p.Attr(attr.Phase) == "prefill", "a decode leg has no prefill")
		}
		if row.Role == "decode" {
			ratios = append(ratios, float64(transfer)/float64(row.KVLanded-row.KVStart))
		} else {
			assert.Zero(t, transfer, "a transfer on a %s request", row.Role)
		}
	}
	slices.Sort(ratios)
	return ratios
}

func TestTransferIsNearTheTruthIdleOrSaturated(t *testing.T) {
	out := spantest.New(t, assemble.Settings{}).Send(withRoles(testbed.Batches(t, pd, busy))...).Finish()
	spantest.RequireSound(t, out)
	for _, capture := range []string{pd, busy} {
		ratios := transferRatios(t, out, spantest.TruthOf(t, capture))
		t.Logf("%s: median %.2f, p90 %.2f", capture, ratios[len(ratios)/2], ratios[len(ratios)*9/10])
		assert.Greater(t, ratios[0], 0.5)
		assert.InDelta(t, 1, ratios[len(ratios)/2], 0.2)
		assert.Less(t, ratios[len(ratios)*9/10], 2.0)
	}
}

func TestSlowLinkDoesNotReadAsAQueue(t *testing.T) {
	var seen, slowed int
	for offset := range 4 {
		batches, rows, slow := withRoles(testbed.Batches(t, pd)), spantest.TruthOf(t, pd), map[spanio.Key]spantest.Truth{}
		legs := slices.DeleteFunc(testbed.Spans(batches...), func(s testbed.Span) bool { return rows[spanio.KeyOf(s.Span)].Role != "decode" })
		for i := 4 + offset; i < len(legs); i += 4 {
			s, row := legs[i], rows[spanio.KeyOf(legs[i].Span)]
			extra := 19 * time.Duration(row.KVLanded-row.KVStart)
			row.KVStart -= uint64(extra)
			slow[spanio.KeyOf(s.Span)] = row
			s.SetStartTimestamp(phase.After(s.StartTimestamp(), -extra))
			for _, key := range []string{attr.LatencyQueue, attr.LatencyTTFT, attr.LatencyE2E} {
				v, _ := s.Attributes().Get(key)
				v.SetDouble(v.Double() + extra.Seconds())
			}
		}
		for _, ratio := range transferRatios(t, spantest.New(t, assemble.Settings{}).Send(batches...).Finish(), slow) {
			if slowed++; ratio > 0.5 {
				seen++
			}
		}
	}
	t.Logf("%d of %d slow transfers seen", seen, slowed)
	assert.GreaterOrEqual(t, seen, slowed*9/10)
}

func TestStartingDuringSaturationDoesNotCallTheQueueATransfer(t *testing.T) {
	rows := spantest.TruthOf(t, busy)
	legs := slices.DeleteFunc(testbed.Spans(withRoles(testbed.Batches(t, busy))...), func(s testbed.Span) bool { return rows[spanio.KeyOf(s.Span)].Role != "decode" })
	ratios := transferRatios(t, spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(legs[len(legs)/2:]...)).Finish(), rows)
	assert.Less(t, ratios[len(ratios)-1], 3.0)
}

func TestLegsArePairedWithoutRolesAndDecoysAreNot(t *testing.T) {
	out := spantest.New(t, assemble.Settings{}).Send(testbed.Batches(t, pd, busy, decoy)...).Finish()
	spantest.RequireSound(t, out)
	assert.Positive(t, transferRatios(t, out, spantest.TruthOf(t, busy))[0])
	found := spantest.PhasesOf(out)
	for key, row := range spantest.TruthOf(t, busy) {
		assert.Equal(t, row.Role, found[key][0].Attr(attr.Role))
	}
	for key, row := range spantest.TruthOf(t, decoy) {
		assert.Equal(t, "prefill", found[key][1].Attr(attr.Phase), row.Case)
		assert.Empty(t, found[key][1].Attr(attr.Role), row.Case)
	}
}

func TestPodsOfOneNameInTwoNamespacesAreTwoServers(t *testing.T) {
	batches := testbed.Batches(t, pd)
	for _, s := range testbed.Spans(batches...) {
		attrs := s.Resource.Resource().Attributes()
		attrs.PutStr(attr.Namespace, spanio.TextOf(attrs, attr.ServiceInstanceID))
		attrs.PutStr(attr.Instance, "vllm-0")
	}
	assert.Contains(t, spantest.Outline(spantest.New(t, assemble.Settings{}).Send(batches...).Finish()), "kv_transfer")
}

func TestNothingIsPairedOrLearnedOnServersWithNoName(t *testing.T) {
	for _, batches := range [][]ptrace.Traces{testbed.Batches(t, pd), withRoles(testbed.Batches(t, pd))} {
		for _, s := range testbed.Spans(batches...) {
			s.Resource.Resource().Attributes().Remove(attr.ServiceInstanceID)
		}
		got := spantest.Outline(spantest.New(t, assemble.Settings{}).Send(batches...).Finish())
		assert.Contains(t, got, "decode")
		assert.NotContains(t, got, "kv_transfer")
	}
}

func TestDecodeServerThatPrefillsItselfGivesOrdinaryPhases(t *testing.T) {
	out := spantest.New(t, assemble.Settings{}).Send(withRoles(testbed.Batches(t, pd, decoy))...).Finish()
	assert.Empty(t, transferRatios(t, out, spantest.TruthOf(t, decoy)))
}

func TestRetriedLegKeepsItsFirstOutcome(t *testing.T) {
	for _, batches := range [][]ptrace.Traces{testbed.Batches(t, pd, busy), withRoles(testbed.Batches(t, pd, busy))} {
		for range 2 {
			r := spantest.New(t, assemble.Settings{}).Send(batches...)
			first := spantest.AllPhases(r.Finish())
			r.Out = nil
			assert.Equal(t, first, spantest.AllPhases(r.Send(batches...).Finish()))
			slices.Reverse(batches)
		}
	}
}

func TestWindowOfALoneLegIsTransfer(t *testing.T) {
	rows := spantest.TruthOf(t, pd)
	spans := testbed.Spans(withRoles(testbed.Batches(t, pd))...)
	i := slices.IndexFunc(spans, func(s testbed.Span) bool { return rows[spanio.KeyOf(s.Span)].Role == "decode" })
	require.GreaterOrEqual(t, i, 0)
	assert.Regexp(t, `^kv_transfer ~\S+, decode \S+$`, spantest.Outline(spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(spans[i])).Finish()))
}
