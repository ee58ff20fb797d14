package vllm_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/server/history"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

// deployment is how a capture reaches the assembler.
type deployment struct {
	captures []string
	// sampled is the share of traces that is kept; 0 for all.
	sampled float64
	// undeclared leaves out the roles, and unnamed gives each span a random instance id.
	undeclared, unnamed bool
	// decodeOnly sends the prefill legs to another collector.
	decodeOnly, withPage, causes bool
}

func capture(name string) string { return "vllm/" + name + ".otlp.jsonl" }

// batches gives the exports, with every server but "a" labelled decode.
func (d deployment) batches(t *testing.T) (batches []ptrace.Traces, rows map[spanio.Key]spantest.Truth) {
	t.Helper()
	rows, random := map[spanio.Key]spantest.Truth{}, rand.New(rand.NewPCG(1, 1))
	for _, name := range d.captures {
		truth := spantest.TruthOf(t, capture(name))
		for _, td := range testbed.Batches(t, capture(name)) {
			batch := spantest.Without(testbed.Spans(td), func(s testbed.Span) bool {
				return d.sampled > 0 && random.Float64() > d.sampled || d.decodeOnly && truth[spanio.KeyOf(s.Span)].Role == "prefill"
			})
			for _, s := range testbed.Spans(batch) {
				attrs, row := s.Resource.Resource().Attributes(), truth[spanio.KeyOf(s.Span)]
				rows[spanio.KeyOf(s.Span)] = row
				role := map[string]string{"prefill": "prefill"}[row.Role]
				attrs.Clear()
				attrs.PutStr(attr.ServiceInstanceID, uuid.NewString())
				if !d.unnamed {
					attrs.PutStr(attr.Instance, cmp.Or(role, "decode"))
				}
				if !d.undeclared {
					attrs.PutStr(attr.Role, cmp.Or(role, "decode"))
				}
			}
			batches = append(batches, batch)
		}
	}
	return batches, rows
}

// page has every other reading, so that they are 2 s apart.
func (d deployment) page(t *testing.T) history.Pages {
	t.Helper()
	page := new(history.Page)
	for _, name := range d.captures {
		for i, line := range testbed.Lines(t, "vllm/"+name+".readings.jsonl") {
			var r struct {
				At          pcommon.Timestamp  `json:"at_ns"`
				Input       float64            `json:"tokens_input"`
				Transferred float64            `json:"tokens_transferred"`
				Transfers   *history.Histogram `json:"transfers"`
			}
			require.NoError(t, json.Unmarshal(line, &r))
			if i%2 == 0 {
				page.Add(history.Reading{At: r.At, TokensInput: r.Input, TokensTransferred: r.Transferred, Transfers: r.Transfers}, math.MaxInt)
			}
		}
	}
	return history.Pages{{Name: "decode"}: page}
}

func (d deployment) run(t *testing.T) ([]testbed.Span, map[spanio.Key]spantest.Truth) {
	t.Helper()
	batches, rows := d.batches(t)
	r := spantest.New(t, assemble.Settings{Causes: d.causes})
	if d.withPage {
		r.SetPages(d.page(t))
	}
	r.Send(batches...)
	return r.Finish(), rows
}

// score counts the requests that would send someone after the wrong fault, and the legs that are split.
func score(spans []testbed.Span, rows map[spanio.Key]spantest.Truth) (misleading []string, split, legs int, ratios []float64) {
	found := spantest.PhasesOf(spans)
	for key, row := range rows {
		got := map[string]time.Duration{}
		for _, p := range found[key] {
			got[p.Attr(attr.Phase)] += spantest.Length(p)
		}
		wrong := got["prefill"] == 0 || got["kv_transfer"]+got["queue_or_transfer"] > 0
		if row.Role == "decode" {
			legs++
			transfer := time.Duration(row.KVLanded - row.KVStart)
			queue := time.Duration(row.Scheduled-row.Queued) - transfer
			tooLong := func(shown, actual time.Duration) bool { return shown > max(120*time.Millisecond, actual*5/2) }
			wrong = tooLong(got["kv_transfer"], transfer) || tooLong(got["queue"], queue)
			if got["kv_transfer"] > 0 {
				split, ratios = split+1, append(ratios, float64(got["kv_transfer"])/float64(transfer))
			}
		}
		if wrong {
			misleading = append(misleading, fmt.Sprint(row.Role, ": ", spantest.Outline(found[key])))
		}
	}
	slices.Sort(ratios)
	return misleading, split, legs, ratios
}

func TestAWaitIsCalledTransferOrQueueOnlyIfItWasOne(t *testing.T) {
	const idle, full, slow, local, unified = "0.36/pd", "0.36/pd-busy", "0.36/pd-slow-link-brisk", "0.36/pd-some-local", "0.36/unified-as-decode"
	of := func(captures ...string) []string { return captures }
	for name, c := range map[string]struct {
		deployment
		// split is the least share of legs that get a transfer.
		split float64
	}{
		"idle":                                   {deployment{captures: of(idle)}, 1},
		"idle, 0.10.2":                           {deployment{captures: of("pd")}, 1},
		"idle, with no roles":                    {deployment{captures: of(idle), undeclared: true}, 0.95},
		"idle, with no names":                    {deployment{captures: of(idle), unnamed: true}, 1},
		"idle, with no partners":                 {deployment{captures: of(idle), decodeOnly: true}, 0.95},
		"full":                                   {deployment{captures: of(full)}, 0.8},
		"full, 0.10.2":                           {deployment{captures: of("pd-busy")}, 0.8},
		"full and sampled":                       {deployment{captures: of(full), sampled: 0.3}, 0},
		"full, with no names":                    {deployment{captures: of(full), unnamed: true}, 0},
		"slow link":                              {deployment{captures: of(slow)}, 0},
		"slow link, with no partners":            {deployment{captures: of(slow), decodeOnly: true}, 0},
		"link turns slow":                        {deployment{captures: of(idle, slow)}, 0.35},
		"some prefilled by the decode server":    {deployment{captures: of(local)}, 0.8},
		"mislabelled":                            {deployment{captures: of(unified)}, 0},
		"mislabelled and saturated":              {deployment{captures: of("0.36/queueing")}, 0},
		"mislabelled and saturated, 0.10.2":      {deployment{captures: of("queueing", "preemption")}, 0},
		"mislabelled and sampled":                {deployment{captures: of("queueing"), sampled: 0.2}, 0},
		"mislabelled and data parallel":          {deployment{captures: of("0.36/data-parallel")}, 0},
		"by the page alone: idle":                {deployment{captures: of(idle), undeclared: true, decodeOnly: true, withPage: true}, 0.8},
		"by the page: full and sampled":          {deployment{captures: of(full), sampled: 0.5, decodeOnly: true, withPage: true}, 0.7},
		"by the page alone: slow link":           {deployment{captures: of(slow), undeclared: true, decodeOnly: true, withPage: true}, 0.9},
		"by the page: mislabelled and saturated": {deployment{captures: of(unified), withPage: true}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spans, rows := c.run(t)
			spantest.RequireSound(t, spans)
			misleading, split, legs, ratios := score(spans, rows)
			t.Logf("%d of %d requests mislead; %d of %d legs split", len(misleading), len(rows), split, legs)
			assert.Empty(t, misleading)
			assert.GreaterOrEqual(t, float64(split), c.split*float64(legs))
			if len(ratios) >= 10 {
				assert.InDelta(t, 1.1, ratios[len(ratios)/2], 0.3)
			}
		})
	}
}

// shapes gives the id and times of each phase.
func shapes(spans []testbed.Span) (all []string) {
	for _, s := range spans {
		if spantest.IsPhase(s) {
			all = append(all, fmt.Sprint(s.SpanID(), s.Name(), uint64(s.StartTimestamp()), uint64(s.EndTimestamp())))
		}
	}
	slices.Sort(all)
	return all
}

func TestATransferInALongerWaitSaysThatItsPlaceIsAGuess(t *testing.T) {
	spans, _ := deployment{captures: []string{"0.36/pd-busy"}}.run(t)
	guesses := 0
	for _, phases := range spantest.PhasesOf(spans) {
		if i := slices.IndexFunc(phases, func(p testbed.Span) bool { return p.Attr(attr.Phase) == "kv_transfer" }); i >= 0 {
			assert.Equal(t, "estimated", phases[i].Attr(attr.Timing))
			assert.Equal(t, i > 0, phases[i].Attr(attr.Note) == spanio.UnplacedNote)
			guesses += i
		}
	}
	assert.Positive(t, guesses)
}

func TestRequestsThatOnlyResembleAPairAreOrdinary(t *testing.T) {
	const decoy = "vllm/0.36/decoy.otlp.jsonl"
	r := spantest.New(t, assemble.Settings{}).Send(testbed.Batches(t, capture("0.36/pd"), decoy)...)
	found := spantest.PhasesOf(r.Finish())
	for key, row := range spantest.TruthOf(t, decoy) {
		assert.Regexp(t, `^queue \S+, prefill \S+(, decode \S+)?$`, spantest.Outline(found[key]), row.Case)
	}
}

func TestAFailedPullInventsNothing(t *testing.T) {
	spans, rows := deployment{captures: []string{"0.36/pd-failed"}}.run(t)
	found := spantest.PhasesOf(spans)
	for key, row := range rows {
		assert.Equal(t, row.Role == "prefill", len(found[key]) > 0, spantest.Outline(found[key]))
	}
}

func TestPodsOfOneNameInTwoNamespacesAreTwoServers(t *testing.T) {
	batches, _ := deployment{captures: []string{"0.36/pd"}, undeclared: true}.batches(t)
	for _, s := range testbed.Spans(batches...) {
		attrs := s.Resource.Resource().Attributes()
		attrs.PutStr(attr.Namespace, spanio.TextOf(attrs, attr.Instance))
		attrs.PutStr(attr.Instance, "vllm-0")
	}
	assert.Contains(t, spantest.Outline(spantest.New(t, assemble.Settings{}).Send(batches...).Finish()), "kv_transfer")
}

func TestRandomInstanceIDsMakeNoPairs(t *testing.T) {
	spans, _ := deployment{captures: []string{"0.36/pd"}, undeclared: true, unnamed: true}.run(t)
	assert.Contains(t, spantest.Outline(spans), "decode")
	assert.NotContains(t, spantest.Outline(spans), "transfer")
}

func TestASpanFromTheFutureCostsOnlyItself(t *testing.T) {
	batches, rows := deployment{captures: []string{"0.36/pd"}, undeclared: true}.batches(t)
	ahead := make([]ptrace.Traces, len(batches))
	for i, td := range batches {
		ahead[i] = spantest.BatchOf(testbed.Spans(td)[0])
		s := testbed.Spans(ahead[i])[0]
		s.SetSpanID(pcommon.SpanID{byte(i + 1)})
		s.Attributes().PutStr(attr.EngineRequestID, "ahead")
		s.SetStartTimestamp(phase.After(s.StartTimestamp(), time.Hour))
		s.SetEndTimestamp(phase.After(s.EndTimestamp(), time.Hour))
	}
	_, split, legs, _ := score(spantest.New(t, assemble.Settings{}).Send(ahead...).Pass(time.Minute).Send(batches...).Finish(), rows)
	assert.Greater(t, split, legs*9/10)
}

func TestARetryGetsTheSpansOfTheFirstTry(t *testing.T) {
	for _, undeclared := range []bool{false, true} {
		batches, _ := deployment{captures: []string{"0.36/pd", "0.36/pd-busy"}, undeclared: undeclared}.batches(t)
		for range 2 {
			// Slowly, so that some legs leave before their server's role is known.
			r := spantest.New(t, assemble.Settings{})
			for _, td := range batches {
				r.Send(td).Pass(spantest.Wait)
			}
			first := shapes(r.Finish())
			r.Out = nil
			assert.Equal(t, first, shapes(r.Send(batches...).Finish()))
			assert.Zero(t, r.StateSize())
			slices.Reverse(batches)
		}
	}
}

func TestAUnifiedServerWhosePageIsReadWaitsForNothing(t *testing.T) {
	d := deployment{captures: []string{"0.36/unified-as-decode"}, withPage: true}
	batches, rows := d.batches(t)
	r := spantest.New(t, assemble.Settings{})
	r.SetPages(d.page(t))
	assert.Len(t, spantest.PhasesOf(testbed.Spans(r.Send(batches...).Out...)), len(rows))
}

func TestLegsOfAFullDecodeServerWaitForItsSlots(t *testing.T) {
	for name, full := range map[string]bool{"pd-busy": true, "0.36/pd-busy": true, "0.36/pd": false, "0.36/pd-slow-link-brisk": false} {
		spans, rows := deployment{captures: []string{name}, causes: true}.run(t)
		byKey := map[spanio.Key]testbed.Span{}
		for _, s := range spans {
			byKey[spanio.KeyOf(s.Span)] = s
		}
		var waited, found int
		for _, row := range rows {
			if row.Role == "decode" && row.Scheduled-row.KVLanded+row.KVStart-row.Queued > uint64(300*time.Millisecond) {
				waited++
			}
		}
		for _, s := range spans {
			if s.Name() == "slots_full" {
				row := rows[spanio.ParentKey(byKey[spanio.ParentKey(s.Span)].Span)]
				if row.Role != "decode" {
					continue
				}
				found++
				lost, _ := s.Attributes().Get(attr.CauseSeconds)
				assert.InDelta(t, float64(row.Scheduled-row.KVLanded+row.KVStart-row.Queued)/1e9, lost.Double(), 0.15, name)
			}
		}
		t.Logf("%s: %d of %d", name, found, waited)
		if full {
			assert.Greater(t, found, waited*3/4, name)
		} else {
			assert.Zero(t, found, name)
		}
	}
}
