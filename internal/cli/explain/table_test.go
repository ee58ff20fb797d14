package explain

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

func explained(options Options, batches ...ptrace.Traces) *Explainer {
	e := New(options)
	for _, td := range batches {
		e.Add(spantest.Clone(td))
	}
	return e
}

// shuffled has the same spans in another order, one in each batch.
func shuffled(spans []testbed.Span) (batches []ptrace.Traces) {
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(len(spans)) {
		batches = append(batches, spantest.BatchOf(spans[i]))
	}
	return batches
}

func TestARowUnpacksToWhatWasPacked(t *testing.T) {
	random, table := rand.New(rand.NewPCG(3, 4)), new(Table)
	interval := func() phase.Interval {
		return phase.Interval{Start: pcommon.Timestamp(random.Int64N(1 << 62)), End: pcommon.Timestamp(random.Int64N(1 << 62))}
	}
	count := func() phase.Count { return phase.CountOf(random.Int64()>>random.IntN(64) - 1) }
	text := func() string { return fmt.Sprint(random.IntN(5)) }
	var want []*leg
	for n := range 3 * blockRows {
		l := &leg{by: text(), missing: text(), flags: picked | oneToken}
		l.Key, l.Pair, l.Name, l.Error = spanio.Key{Span: pcommon.SpanID{byte(n)}}, random.Uint64(), "Req "+text(), text()
		l.Request.Request = phase.Request{
			Interval: interval(), Engine: text(), ID: text(), Model: text(), Worker: text(), Role: phase.RoleDecode, Probe: n%2 == 0, OneToken: true,
			InputTokens: count(), OutputTokens: count(), CachedTokens: count(), ToFirstToken: time.Duration(random.Int64()),
			Ending: phase.Failed, Failure: text(), Note: text(), Retractions: []phase.Interval{interval()},
		}
		l.Server.Name = text()
		for kind := range phase.NumKinds {
			timing := phase.Timing(random.IntN(int(phase.NumTimings)))
			l.Phases = append(l.Phases, phase.Phase{
				Interval: interval(), Kind: kind, Timing: timing, Ending: phase.Ending(random.IntN(3)), Sequence: uint8(random.Int()), Unplaced: n%3 == 0,
			})
			c := phase.Cause{
				Interval: interval(), Kind: phase.CauseKind(random.IntN(int(phase.NumCauses))), In: kind, Outside: n%5 == 0, Timing: timing,
				Lost: time.Duration(random.Int64()), Slots: n,
			}
			if kind%2 == 0 {
				c.Culprit = phase.Culprit{TraceID: pcommon.TraceID{byte(n)}, SpanID: pcommon.SpanID{1, byte(kind)}, InputTokens: random.Int64(), Cost: time.Duration(n)}
			}
			l.Causes = append(l.Causes, c)
		}
		table.pack(table.rows.add(), l)
		want = append(want, l)
	}
	for i, l := range want {
		require.Equal(t, l, table.unpack(table.rows.at(i)))
	}
}

func phasesIn(table *Table) (phases []string) {
	for r := range table.Legs() {
		phases = append(phases, fmt.Sprint(r.ID, r.Phases))
	}
	return phases
}

func TestLegsInAnyOrderGetTheCollectorsPhases(t *testing.T) {
	for _, capture := range []string{"pd", "pd-busy", "0.36/pd", "0.36/pd-busy", "0.36/pd-slow-link-brisk", "0.36/pd-some-local", "0.36/unified-as-decode", "0.36/decoy"} {
		for _, deployment := range []string{"declared", "undeclared", "unnamed", "decode only"} {
			name := "vllm/" + capture + ".otlp.jsonl"
			truth, batches := spantest.TruthOf(t, name), testbed.Batches(t, name)
			isPrefill := func(s testbed.Span) bool { return truth[spanio.KeyOf(s.Span)].Role == "prefill" }
			for i, td := range batches {
				batches[i] = spantest.Without(testbed.Spans(td), func(s testbed.Span) bool { return deployment == "decode only" && isPrefill(s) })
				for _, s := range testbed.Spans(batches[i]) {
					attrs, role := s.Resource.Resource().Attributes(), map[bool]string{true: "prefill", false: "decode"}[isPrefill(s)]
					attrs.Clear()
					if deployment != "unnamed" {
						attrs.PutStr(attr.Instance, role)
					}
					if deployment != "undeclared" {
						attrs.PutStr(attr.Role, role)
					}
				}
			}
			raw := testbed.Spans(batches...)
			slices.SortFunc(raw, func(a, b testbed.Span) int { return cmp.Compare(a.EndTimestamp(), b.EndTimestamp()) })
			collected := spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(raw...)).Finish()
			want := phasesIn(explained(Options{}, spantest.BatchOf(collected...)).Table())
			assert.Equal(t, want, phasesIn(explained(Options{}, shuffled(raw)...).Table()), "%s, %s", capture, deployment)
			assert.Equal(t, want, phasesIn(explained(Options{}, shuffled(slices.Concat(raw, collected))...).Table()), "%s, %s, raw and collected", capture, deployment)
		}
	}
}

func TestACollectorsOutputInAnyOrderGivesTheSameReport(t *testing.T) {
	batches := noisy(t)
	collected := spantest.New(t, assemble.Settings{Causes: true}).Send(batches...).Finish()
	// More requests than are ever unpacked at once come between a request and its phases.
	others := workload.Spec{Engine: "vllm", First: 1, Requests: gathering + 500, Tokens: 2}.Batches(100)
	parts := shuffled(collected)
	options := Options{Slowest: 50}
	want := explained(options, slices.Concat(batches, others)...).Report()
	got := explained(options, slices.Concat(parts[:len(parts)/2], others, parts[len(parts)/2:], batches[:3])...).Report()
	require.NotEmpty(t, want.Culprits)
	assert.Equal(t, want.Summary(), got.Summary())
	assert.Equal(t, want.Slowest, got.Slowest)
}

func TestLegsAreOneRequest(t *testing.T) {
	for capture, want := range map[string]struct{ requests, pairs int }{
		"vllm/0.36/pd":              {36, 36},
		"vllm/0.36/pd-failed":       {3, 3},
		"vllm/0.36/decoy":           {40, 0},
		"sglang/pd-untraced-router": {2, 2},
		"sglang/pd-abort":           {3, 1},
	} {
		report := explained(Options{Slowest: 100}, shuffled(testbed.Spans(testbed.Batches(t, capture+".otlp.jsonl")...))...).Report()
		assert.Equal(t, want.requests, report.Requests, capture)
		assert.Len(t, slices.DeleteFunc(report.Slowest, func(r Request) bool { return r.PrefillLeg == nil }), want.pairs, capture)
	}
}

func TestTheFirstTokenOfTwoLegsIsTheDecodeLegs(t *testing.T) {
	batches := testbed.Batches(t, "vllm/0.36/pd-slow-link-brisk.otlp.jsonl")
	spans := map[string]testbed.Span{}
	for _, s := range testbed.Spans(batches...) {
		spans[s.SpanID().String()] = s
	}
	report := explained(Options{Slowest: 100}, batches...).Report()
	require.Len(t, report.Slowest, 60)
	for _, r := range report.Slowest {
		prefill, decode := spans[r.PrefillLeg.SpanID], spans[r.SpanID]
		stated, _ := decode.Attributes().Get(attr.LatencyTTFT)
		assert.InDelta(t, phase.Between(prefill.StartTimestamp(), decode.StartTimestamp()).Seconds()+stated.Double(), *r.TTFT, 0.015)
		assert.InDelta(t, phase.Between(prefill.StartTimestamp(), decode.EndTimestamp()).Seconds(), r.Duration, 1e-9)
	}

	byPrefillLeg := explained(Options{Request: report.Slowest[0].PrefillLeg.SpanID}, batches...).Report()
	assert.Equal(t, report.Slowest[:1], byPrefillLeg.Slowest)
}
