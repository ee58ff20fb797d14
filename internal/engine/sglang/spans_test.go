package sglang_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine/sglang"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

// row is what the wrappers around the scheduler, and the client, saw of a request.
type row struct {
	spantest.Truth
	Finish      string
	Status      int
	Reserved    pcommon.Timestamp `json:"kv_reserved_ns"`
	Seen        pcommon.Timestamp `json:"kv_seen_ns"`
	Retractions []struct {
		At      uint64 `json:"at_ns"`
		Resumed uint64 `json:"resumed_ns"`
	}
}

func (r *row) total(name string) (d time.Duration) {
	for _, p := range r.Phases {
		if p.Phase == name {
			d += time.Duration(p.End - p.Start)
		}
	}
	return d
}

func capture(name string) string { return "sglang/" + name + ".otlp.jsonl" }

func spansOf(t *testing.T, name string) []testbed.Span {
	t.Helper()
	return testbed.Spans(testbed.Batches(t, capture(name))...)
}

// run gives what comes out for some batches, and how many requests lost spans.
func run(t *testing.T, batches ...ptrace.Traces) (out []testbed.Span, lost int) {
	t.Helper()
	r := spantest.New(t, assemble.Settings{}).Send(batches...)
	out = r.Finish()
	return out, int(r.StatsOf(sglang.Name).Skips[phase.SpansMissing].Load())
}

func named(names ...string) func(testbed.Span) bool {
	return func(s testbed.Span) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(s.Name(), name) })
	}
}

func only(spans []testbed.Span, key, value string) []testbed.Span {
	return slices.DeleteFunc(slices.Clone(spans), func(s testbed.Span) bool { return s.Attr(key) != value })
}

func withPhases(t *testing.T) []string {
	t.Helper()
	return slices.DeleteFunc(spantest.Captures(t, "sglang"), func(name string) bool { return name == capture("refused") })
}

func TestPromises(t *testing.T) { spantest.Promises(t, withPhases(t)...) }

func TestGolden(t *testing.T) {
	spantest.Golden(t, capture("v0.5.9"), capture("v0.5.18-abort"), capture("v0.5.18-mooncake"), capture("v0.5.18-retraction"), capture("pd-abort"))
}

func TestNotesSurviveARestart(t *testing.T) { spantest.NotesSurviveARestart(t, sglang.Notes...) }

func TestPhasesAndEndingsAreThoseOfTheTruth(t *testing.T) {
	// The truth is stamped just outside SGLang's stamps, and a decode leg sees its cache up to a step late.
	tolerances := map[string]time.Duration{"queue": 15 * time.Millisecond, "prefill": 15 * time.Millisecond, "decode": 15 * time.Millisecond, "kv_transfer": 40 * time.Millisecond}
	for _, name := range withPhases(t) {
		if strings.Contains(name, "v0.5") {
			continue
		}
		out, lost := run(t, testbed.Batches(t, name)...)
		assert.Zero(t, lost, name)
		found := spantest.PhasesOf(out)
		for key, want := range spantest.RowsOf[row](t, name) {
			totals := map[string]time.Duration{}
			var endings []string
			for _, p := range found[key] {
				totals[p.Attr(attr.Phase)] += spantest.Length(p)
				if ending := p.Attr(attr.ErrorType); ending != "" {
					endings = append(endings, ending)
				}
			}
			for kind, tolerance := range tolerances {
				assert.InDelta(t, want.total(kind), totals[kind], float64(tolerance), "%s %s %s", name, key.Span, kind)
			}
			if want.Seen != 0 && want.Role == "decode" {
				assert.InDelta(t, phase.Between(want.Reserved, want.Seen), totals["kv_wait"], float64(5*time.Millisecond), "%s %s", name, key.Span)
			}
			wantEnding := ""
			if want.Status == 503 {
				wantEnding = "failed"
			} else if want.Finish == "abort" {
				wantEnding = "aborted"
			}
			assert.Equal(t, wantEnding, strings.Join(endings, " "), "%s %s", name, key.Span)
			root := out[slices.IndexFunc(out, func(s testbed.Span) bool { return spanio.KeyOf(s.Span) == key })]
			assert.Contains(t, []string{wantEnding, ""}, root.Attr(attr.ErrorType), "%s %s", name, key.Span)
		}
	}
}

func TestRequestSpanShowsAnEndingThatIsKnownAsItPasses(t *testing.T) {
	out, _ := run(t, testbed.Batches(t, capture("queue-full"))...)
	refused := only(only(out, attr.ErrorType, "failed"), "module", "sglang::request")
	assert.Len(t, refused, 2)
	assert.Equal(t, "queue full", only(only(out, attr.ErrorType, "failed"), attr.Phase, "queue")[0].Status().Message())

	out, _ = run(t, spantest.Without(spansOf(t, "abort-decoding"), named("Scheduler")))
	assert.Len(t, only(only(out, attr.ErrorType, "aborted"), "module", "sglang::request"), 2)
}

func failing(reason string) []testbed.Span {
	spans := spantest.OneRequest("sglang")
	thread := spantest.Named(spans, "Scheduler")
	thread.Status().SetCode(ptrace.StatusCodeError)
	thread.Attributes().PutStr("reason", reason)
	return spans
}

func TestReasonGivesTheEndingAndNeverTheMessage(t *testing.T) {
	for reason, want := range map[string]string{
		"Aborted": "aborted",
		"Prefill transfer failed for request rank=0 with exception KVTransferError: Aborted by decode-side abort notification.": "aborted",
		"Prefill transfer failed for request rank=0 req.rid='secret'":                                                           "failed KV transfer failed",
		"The request is aborted by a higher priority request.":                                                                  "failed displaced by a higher priority",
		"Request running timeout reached.":                                                                                      "failed timeout",
		"invalid stop_regex 'secret'":                                                                                           "failed",
		strings.Repeat("long ", 200) + "Aborted by AbortReq.":                                                                   "aborted",
	} {
		spans := failing(reason)
		spantest.Named(spans, " Req").Attributes().PutStr(attr.FinishReasons, `["abort"]`)
		out, _ := run(t, spantest.BatchOf(spans...))
		decode := only(out, attr.Phase, "decode")[0]
		assert.Equal(t, want, strings.TrimSpace(decode.Attr(attr.ErrorType)+" "+decode.Status().Message()), reason)
	}
}

func TestShowsAFailureOnlyOnThePhaseThatItEndedIn(t *testing.T) {
	outline := func(reason string, missing ...string) string {
		out, _ := run(t, spantest.Without(failing(reason), named(missing...)))
		return spantest.Outline(out)
	}
	assert.Equal(t, spantest.Whole+" !failed", outline("out of memory"))
	assert.Equal(t, spantest.Whole, outline("have unclosed span, auto closed"), "a request that finished was not aborted")
	assert.Equal(t, "queue 40ms", outline("out of memory", "prefill_forward", "decode_forward"))
	assert.Empty(t, outline("out of memory", "prefill_waiting", "prefill_forward", "decode_forward"), "it has tokens, so it left the queue")
}

func TestFailedTransferIsShownOnTheTransfer(t *testing.T) {
	spans := spansOf(t, "pd-level3")
	for _, s := range only(spans, "thread_label", "Prefill Scheduler") {
		s.Status().SetCode(ptrace.StatusCodeError)
		s.Attributes().PutStr("reason", "Prefill transfer failed for request rank=0")
	}
	out, lost := run(t, spantest.Without(spans, named("prefill_transfer_kv_cache")))
	assert.Regexp(t, `^(kv_transfer ~\d+ms !failed(, )?){2}$`, spantest.Outline(only(only(out, attr.ErrorType, "failed"), attr.Phase, "kv_transfer")))
	assert.Zero(t, lost)
}

func TestDecodeLegThatIsAbortedWhileItAwaitsItsCache(t *testing.T) {
	spans := spansOf(t, "pd-abort")
	root := spantest.Named(spans, "decode Req f735fbe5")
	outline := func(spans []testbed.Span, missing ...string) string {
		out, lost := run(t, spantest.Without(spans, named(missing...)))
		assert.LessOrEqual(t, lost, len(missing))
		return spantest.Outline(spantest.PhasesOf(out)[spanio.KeyOf(root.Span)])
	}
	assert.Equal(t, "queue 2ms, kv_wait ~2.016s !aborted", outline(spans))
	assert.Equal(t, "queue ~2.017s !aborted", outline(spans, "decode_bootstrap"), "it never got its memory")

	for _, s := range testbed.Spans(spantest.BatchOf(spans...)) {
		if s.TraceID() == root.TraceID() && named("decode_")(s) {
			s.SetSpanID(pcommon.SpanID{1, s.SpanID()[0]})
			s.SetParentSpanID(pcommon.SpanID{2})
			s.SetStartTimestamp(s.StartTimestamp() + 1000)
			spans = append(spans, s)
		}
	}
	assert.Equal(t, "queue ~2ms, kv_wait ~2.016s !aborted", outline(spans), "with two threads, either may be its own")
}

func transfers(t *testing.T, batch ptrace.Traces) (lengths []int64, timings []string) {
	t.Helper()
	out, _ := run(t, batch)
	found := only(out, attr.Phase, "kv_transfer")
	slices.SortFunc(found, func(a, b testbed.Span) int { return int(phase.Between(b.StartTimestamp(), a.StartTimestamp())) })
	for _, s := range found {
		lengths, timings = append(lengths, spantest.Length(s).Milliseconds()), append(timings, s.Attr(attr.Timing))
	}
	return lengths, timings
}

func TestTransferEndsWhereTheDecodeLegSawTheCache(t *testing.T) {
	// The true transfers took 13, 15, 5, 9, 7 and 12 ms.
	joined, slicesAlone := []int64{12, 31, 4, 10, 12, 14}, []int64{166, 150, 4, 113, 12, 14}
	isDecodeLeg := named("decode", "Decode")
	check := func(name string, batch ptrace.Traces, want []int64, wantTimings ...string) {
		lengths, timings := transfers(t, batch)
		assert.Equal(t, want, lengths, name)
		slices.Sort(timings)
		assert.Equal(t, wantTimings, slices.Compact(timings), name)
	}

	spans := spansOf(t, "pd-busy-prefill")
	check("both legs", spantest.BatchOf(spans...), joined, "derived", "measured")
	check("still decoding", spantest.Without(spans, named("decode Req", "Decode", "decode_forward")), joined, "derived", "measured")
	check("no decode leg", spantest.Without(spans, isDecodeLeg), slicesAlone, "estimated")

	for _, s := range spans {
		if id := s.TraceID(); isDecodeLeg(s) {
			id[0]++
			s.SetTraceID(id)
		}
	}
	check("traces of their own", spantest.BatchOf(spans...), joined, "derived", "measured")

	for _, skew := range []time.Duration{-time.Second, 2 * time.Second} {
		for _, s := range spans {
			if isDecodeLeg(s) {
				s.SetStartTimestamp(phase.After(s.StartTimestamp(), skew))
				s.SetEndTimestamp(phase.After(s.EndTimestamp(), skew))
			}
		}
		check("clocks that disagree", spantest.BatchOf(spans...), slicesAlone, "estimated")
	}
}

func TestPrefillLegWaitsOnlyUntilItsPartnerComes(t *testing.T) {
	spans, isDecodeLeg := spansOf(t, "pd-level3"), named("decode", "Decode")
	r := spantest.New(t, assemble.Settings{}).Send(spantest.Without(spans, isDecodeLeg)).Pass(time.Second)
	assert.Empty(t, spantest.Outline(testbed.Spans(r.Out...)))
	r.Send(spantest.Without(spans, func(s testbed.Span) bool { return !isDecodeLeg(s) })).Pass(time.Second)
	assert.Len(t, only(testbed.Spans(r.Out...), attr.Phase, "kv_transfer"), 2)
}

func TestRetractionLastsUntilTheRequestIsPickedAgain(t *testing.T) {
	retractions := func(name string) map[spanio.Key][]phase.Interval {
		found := map[spanio.Key][]phase.Interval{}
		out, _ := run(t, testbed.Batches(t, capture(name))...)
		for _, s := range only(out, attr.Phase, "decode") {
			for _, event := range s.Events().All() {
				seconds, _ := event.Attributes().Get(attr.Retracted)
				end := phase.After(event.Timestamp(), time.Duration(seconds.Double()*float64(time.Second)))
				found[spanio.ParentKey(s.Span)] = append(found[spanio.ParentKey(s.Span)], phase.Interval{Start: event.Timestamp(), End: end})
			}
		}
		return found
	}
	found := retractions("retraction")
	require.Len(t, found, 2)
	for key, want := range spantest.RowsOf[row](t, capture("retraction")) {
		require.Len(t, found[key], len(want.Retractions))
		for i, at := range want.Retractions {
			assert.Less(t, max(spantest.Nanos(found[key][i].Start, at.At), spantest.Nanos(found[key][i].End, at.Resumed)), 5*time.Millisecond)
		}
	}
	for name, want := range map[string]int64{"abort-retracted": 893, "v0.5.18-retraction": 200} {
		all := slices.Concat(slices.Collect(maps.Values(retractions(name)))...)
		require.Len(t, all, 1, name)
		assert.Equal(t, want, all[0].Duration().Milliseconds(), name)
	}
}

func TestWaitForTheFirstDecodeStepIsNamed(t *testing.T) {
	out, _ := run(t, spantest.BatchOf(spansOf(t, "retraction")...))
	assert.Contains(t, spantest.Named(out, " Req 23c4394c").Attr(attr.Note), "waited 111ms")
	assert.Empty(t, spantest.Named(out, " Req f90e1afb").Attr(attr.Note))
}

func TestEachLostSliceIsCounted(t *testing.T) {
	for name, slices := range map[string][]string{
		"retraction": {"prefill_waiting", "prefill_forward", "decode_forward"},
		"pd-level3":  {"prefill_bootstrap", "prefill_waiting", "prefill_forward", "prefill_transfer", "decode_bootstrap", "decode_transferred", "decode_waiting", "decode_forward"},
	} {
		for _, slice := range slices {
			_, lost := run(t, spantest.Without(spansOf(t, name), named(slice)))
			assert.Equal(t, map[string]int{"retraction": 4, "pd-level3": 2}[name], lost, "%s without %s", name, slice)
		}
	}
}

func TestRootAloneGivesWhatItStates(t *testing.T) {
	out, lost := run(t, spantest.BatchOf(spantest.Named(spansOf(t, "unified-level1"), " Req 2eca4463")))
	assert.Equal(t, "prefill ~140ms, decode 2.322s", spantest.Outline(out))
	assert.Zero(t, lost)

	legs := spansOf(t, "pd-level3")
	out, _ = run(t, spantest.BatchOf(spantest.Named(legs, "prefill Req 7fca1ef6"), spantest.Named(legs, "decode Req 13257616")))
	assert.Equal(t, "prefill ~361ms, kv_wait ~437ms, decode 96ms", spantest.Outline(out))

	out, lost = run(t, spantest.BatchOf(spantest.Named(spansOf(t, "v0.5.18-retraction"), " Req")))
	assert.Empty(t, spantest.Outline(out), "its first token may be the fiftieth")
	assert.Equal(t, 1, lost)
}

func usersRequests(out []testbed.Span) (requests []testbed.Span) {
	for _, s := range only(out, attr.Engine, sglang.Name) {
		if !spantest.IsPhase(s) && s.Attr(attr.Probe) == "" {
			requests = append(requests, s)
		}
	}
	return requests
}

func TestCallWithNAboveOneIsNRequestsAndNoError(t *testing.T) {
	out := spantest.New(t, assemble.Settings{DropDetail: true}).Send(spantest.BatchOf(spansOf(t, "parallel-n")...)).Finish()
	assert.Len(t, usersRequests(out), 3+2)
	assert.Equal(t, "queue 1ms, prefill 42ms, queue 1ms, prefill 41ms", spantest.Outline(only(out, attr.Probe, "true")))
	assert.False(t, slices.ContainsFunc(out, func(s testbed.Span) bool { return spanio.Failed(s.Span) }))
}

func TestRefusedRequestIsAFailedRequest(t *testing.T) {
	out := spantest.New(t, assemble.Settings{DropDetail: true}).Send(testbed.Batches(t, capture("parallel-n"), capture("refused"))...).Finish()
	refused := only(usersRequests(out), attr.ErrorType, "failed")
	require.Len(t, refused, 3)
	assert.Contains(t, refused[0].Attr(attr.Note), "refused")
}

func TestLongOpenSpanIsNoRefusal(t *testing.T) {
	span := spantest.Named(spansOf(t, "refused"), "Tokenizer")
	span.SetEndTimestamp(phase.After(span.StartTimestamp(), 5*time.Second))
	out := spantest.New(t, assemble.Settings{DropDetail: true}).Send(spantest.BatchOf(span)).Finish()
	assert.Len(t, out, 1, "its error may be true")
	assert.Empty(t, usersRequests(out))
}

func TestLowestRankDecidesTheEndingInAnyOrder(t *testing.T) {
	spans := spansOf(t, "tp2")
	for _, s := range only(spans, "tp_rank", "1") {
		s.Status().SetCode(ptrace.StatusCodeError)
	}
	isFirstRank := func(s testbed.Span) bool { return s.Attr("tp_rank") == "0" }
	out, _ := run(t, spantest.Without(spans, isFirstRank), spantest.BatchOf(only(spans, "tp_rank", "0")...))
	assert.NotEmpty(t, spantest.Outline(out))
	assert.NotContains(t, spantest.Outline(out), "!")
}

func TestDroppingDetailKeepsOnlyTrueErrors(t *testing.T) {
	for name, want := range map[string]int{"dp2": 0, "abort-queued": 2} {
		out := spantest.New(t, assemble.Settings{DropDetail: true}).Send(testbed.Batches(t, capture(name))...).Finish()
		assert.Len(t, only(out, "reason", "have unclosed span, auto closed"), want, name)
	}
}

func TestHealthCheckIsMarked(t *testing.T) {
	out, _ := run(t, testbed.Batches(t, capture("odd"))...)
	probes := only(out, attr.Probe, "true")
	assert.Equal(t, "queue 0s, prefill 33ms", spantest.Outline(probes))
	assert.Len(t, probes, 3)
}

func TestDeclaredRoleIsOverruled(t *testing.T) {
	for _, name := range []string{" Req 1a2b3c4d", "Req 1a2b3c4d"} {
		spans := spantest.OneRequest("sglang")
		root := spantest.Named(spans, " Req")
		root.SetName(name)
		root.Resource.Resource().Attributes().PutStr(attr.Role, "decode")
		out, _ := run(t, spantest.BatchOf(spans...))
		assert.Equal(t, spantest.Whole, spantest.Outline(only(out, attr.Role, "unified")), name)
	}
}

func TestWorkerIsTheDataParallelRank(t *testing.T) {
	for name, want := range map[string][]string{"dp2": {"0", "1"}, "tp2": {""}} {
		workers := map[string]bool{}
		for _, s := range only(spansOf(t, name), "thread_label", "Scheduler") {
			workers[sglang.WorkerOf(s.Span)] = true
		}
		assert.Equal(t, want, slices.Sorted(maps.Keys(workers)), name)
	}
}
