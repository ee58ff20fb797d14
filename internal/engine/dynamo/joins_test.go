package dynamo_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/dynamo"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

// recordsOf gives what the connector makes of a run's records.
func recordsOf(t *testing.T, run, backend string, spansExpected bool) (batches []ptrace.Traces) {
	t.Helper()
	for _, line := range testbed.Lines(t, "dynamo/real/"+run+".request-trace.jsonl") {
		td, err := dynamo.Engine.Records.FromText(string(line), backend)
		require.NoError(t, err)
		spanio.StandIns{Engine: dynamo.Name, SpansExpected: spansExpected}.Mark(td.ResourceSpans().At(0).ScopeSpans().At(0))
		batches = append(batches, td)
	}
	return batches
}

func backendOf(run string) string {
	if run == "pd-bootstrap" {
		return "sglang"
	}
	return "vllm"
}

func TestRecordsAloneAgainstTruth(t *testing.T) {
	for _, run := range runs {
		t.Run(run, func(t *testing.T) {
			records := recordsOf(t, run, backendOf(run), false)
			r := spantest.New(t, assemble.Settings{}).Send(records...)
			assert.Len(t, requestsOf(t, testbed.Spans(r.Out...)), len(records), "with no sign of spans, no record waits")
			requests := requestsOf(t, r.Finish())
			for _, row := range truths(t, run) {
				if request, ok := requests[row.RequestID]; ok {
					checkBounds(t, row, request)
					assert.Equal(t, row.Client.First == 0 && row.Outcome != "success", request.Attr(attr.ErrorType) == "aborted_or_failed", row.Case)
				}
			}
			assert.EqualValues(t, len(records), r.StatsOf(dynamo.Name).Requests.Load())
		})
	}
}

func TestRecordAndSpanAreOneRequest(t *testing.T) {
	for _, run := range runs {
		t.Run(run, func(t *testing.T) {
			spans, records := spansOf(t, run), recordsOf(t, run, "", true)
			var phases [][]string
			for _, order := range [][]ptrace.Traces{slices.Concat(records, spans), slices.Concat(spans, records), slices.Concat(records, records, spans, records)} {
				for _, settings := range []assemble.Settings{{}, {Recorded: true}} {
					r := spantest.New(t, settings).Send(order...).Pass(time.Second).Pass(spantest.Wait)
					r.Flush()
					out, rows := r.Finish(), truths(t, run)
					requests := requestsOf(t, out)
					require.Len(t, requests, len(rows))
					assert.EqualValues(t, len(rows), r.StatsOf(dynamo.Name).Requests.Load())
					assert.Zero(t, r.StateSize())
					for _, row := range rows {
						checkBounds(t, row, requests[row.RequestID])
						if row.Case == "unsampled" {
							row.TraceID = strings.ReplaceAll(row.RequestID, "-", "")
						}
						checkOutcome(t, row, requests[row.RequestID])
					}
					phases = append(phases, spantest.AllPhases(out))
					assert.Equal(t, phases[0], phases[len(phases)-1])
				}
			}
		})
	}
}

func TestRecordAddsToTheSpan(t *testing.T) {
	out := spantest.New(t, assemble.Settings{}).Send(recordsOf(t, "agg", "", true)...).Send(spansOf(t, "agg")...).Finish()
	left := requestsOf(t, out)["cbc372fe-ecc7-45d7-832d-f5fabca71681"]
	assert.Equal(t, "http-request", left.Name())
	assert.Equal(t, []string{"319", "6"}, []string{left.Attr(attr.InputTokens), left.Attr(attr.OutputTokens)})
	assert.NotEmpty(t, left.Attr(attr.ConversationID))

	for run, want := range map[string]string{"edges": "aborted [queue 6ms, prefill ~309ms !aborted] 0", "edges-lifecycle": "aborted [queue 7ms, prefill ~308ms !aborted] 0"} {
		out := spantest.New(t, assemble.Settings{}).Send(recordsOf(t, run, "", true)...).Send(spansOf(t, run)...).Finish()
		assert.Equal(t, want, outlines(t, out)["left_in_prefill"])
		assert.False(t, slices.ContainsFunc(out, func(s testbed.Span) bool { return s.Name() == "llm_request" }), "not even of a batch's prompts")
	}
}

func TestWorkerOfSeveralModelsGivesARecordNone(t *testing.T) {
	spans := testbed.Spans(spansOf(t, "agg")...)
	spantest.Named(spans, "http-request").Attributes().PutStr("model", "tuned")
	requests := requestsOf(t, spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(spans...)).Send(recordsOf(t, "agg", "", false)...).Finish())
	unsampled := requests[truths(t, "agg")[8].RequestID]
	assert.Equal(t, "llm_request", unsampled.Name())
	assert.Empty(t, unsampled.Attr(attr.Model))
}

func TestSampledSpansTellARecordItsBackend(t *testing.T) {
	for _, run := range []string{"pd", "pd-round-robin", "pd-bootstrap"} {
		rows := truths(t, run)
		sampled := spantest.Without(testbed.Spans(spansOf(t, run)...), func(s testbed.Span) bool { return s.TraceID().String() != rows[0].TraceID })
		requests := requestsOf(t, spantest.New(t, assemble.Settings{}).Send(recordsOf(t, run, "", true)...).Send(sampled).Finish())
		for _, row := range rows {
			if row.Outcome == "success" {
				checkBounds(t, row, requests[row.RequestID])
				assert.Empty(t, requests[row.RequestID].Attr(attr.Note))
			}
		}
	}
}

func TestSpanAfterItsRecordHasLeftIsNoSecondRequest(t *testing.T) {
	r := spantest.New(t, assemble.Settings{}).Send(recordsOf(t, "pd", "vllm", false)...).Send(spansOf(t, "pd")...)
	assert.Len(t, requestsOf(t, r.Finish()), len(truths(t, "pd")))
	assert.Zero(t, r.StateSize())
}

func TestRecordGivesThePhasesOfASpanWithNoHops(t *testing.T) {
	roots := spantest.Without(testbed.Spans(spansOf(t, "pd")...), func(s testbed.Span) bool { return s.Name() != "http-request" })
	requests := requestsOf(t, spantest.New(t, assemble.Settings{}).Send(roots).Send(recordsOf(t, "pd", "vllm", false)...).Finish())
	for _, row := range truths(t, "pd") {
		if row.Case != "failed_in_prefill" { // It has no record.
			checkBounds(t, row, requests[row.RequestID])
			checkOutcome(t, row, requests[row.RequestID])
		}
	}
}

func TestRecordsWaitOnlyWhileSpansAreSeen(t *testing.T) {
	records := recordsOf(t, "agg-router-queue", "", false)
	r := spantest.New(t, assemble.Settings{}).Send(spansOf(t, "pd")...).Pass(spantest.Wait)
	sent := func() int { return len(requestsOf(t, testbed.Spans(r.Out...))) }

	r.Out = nil
	r.Send(records[0]).Pass(spantest.Wait - time.Second)
	assert.Zero(t, sent())
	r.Flush() // as at shutdown
	require.Error(t, r.Deliver(func(ptrace.Traces) error { return errors.New("busy") }))
	r.Pass(0)
	assert.Equal(t, 1, sent())

	r.Pass(engine.SpansLinger).Send(records[1])
	assert.Equal(t, 2, sent())
}

func TestRecordsPassAnAssemblerOnce(t *testing.T) {
	records := recordsOf(t, "pd", "vllm", false)
	r := spantest.New(t, assemble.Settings{})
	for _, td := range records {
		r.Offer(r.Offer(spantest.Clone(td), false), true)
	}
	want := spantest.New(t, assemble.Settings{}).Send(records...).Finish()
	got := r.Finish()
	assert.Len(t, got, len(want))
	assert.Equal(t, spantest.AllPhases(want), spantest.AllPhases(got))

	again := spantest.New(t, assemble.Settings{Recorded: true}).Send(r.Out...).Finish()
	assert.Equal(t, spantest.BatchOf(got...), spantest.BatchOf(again...))
}

func TestRootAboveACancelledHandlerIsNoSecondRequest(t *testing.T) {
	spans := testbed.Spans(spansOf(t, "edges-lifecycle")...)
	for _, s := range spans {
		if strings.HasPrefix(s.Attr("x_request_id"), "left_") && s.Name() == "http-request" {
			s.Attributes().PutStr("output_tokens", "0")
		}
	}
	assert.Len(t, outlines(t, spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(spans...)).Finish()), 7)
}
