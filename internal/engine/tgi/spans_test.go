package tgi_test

import (
	"testing"
	"time"

	"github.com/phasetree/phasetree/internal/engine/tgi"
	"github.com/phasetree/phasetree/internal/model/spanio"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

func TestPromises(t *testing.T) { spantest.Promises(t, spantest.Captures(t, "tgi")...) }

func TestGolden(t *testing.T) { spantest.Golden(t, spantest.Captures(t, "tgi")...) }

func TestPhasesAreThoseOfTheTruth(t *testing.T) {
	spantest.MatchTruth(t, spantest.Captures(t, "tgi")...)
}

func TestWithLostSpans(t *testing.T) {
	spans := spantest.OneRequest("tgi")
	handler := spans[len(spans)-1]
	between := func(from, to time.Duration) func(testbed.Span) bool {
		return func(s testbed.Span) bool {
			at := phase.Between(handler.StartTimestamp(), s.EndTimestamp())
			return (s.Name() == "infer" || s.Name() == "send_generation") && from <= at && at < to
		}
	}
	run := func(lost func(testbed.Span) bool) []testbed.Span {
		return spantest.New(t, assemble.Settings{}).Send(spantest.Without(spans, lost)).Finish()
	}
	assert.Equal(t, "queue 40ms, inference 280ms", spantest.Outline(run(between(0, 200*time.Millisecond))), "a later token must not pass for the first")
	tail := run(between(200*time.Millisecond, time.Hour))
	assert.Equal(t, spantest.Whole, spantest.Outline(tail))
	assert.Equal(t, "derived", spantest.Named(tail, "decode_forward").Attr(attr.Timing))
}

func TestNotesSurviveARestart(t *testing.T) { spantest.NotesSurviveARestart(t, tgi.Notes...) }

func TestRequestSpanShowsTheEnding(t *testing.T) {
	const capture = "tgi/requests.otlp.jsonl"
	want := map[string]string{"client_left": "aborted", "shard_error_in_decode": "failed", "shard_error_in_prefill": "failed", "validation_error": "failed"}
	truth, got := spantest.TruthOf(t, capture), map[string]string{}
	r := spantest.New(t, assemble.Settings{}).Send(testbed.Batches(t, capture)...)
	for _, s := range r.Finish() {
		if row, ok := truth[spanio.KeyOf(s.Span)]; ok && s.Attr(attr.ErrorType) != "" {
			got[row.Case] = s.Attr(attr.ErrorType)
		}
	}
	assert.Equal(t, want, got)
	assert.Zero(t, r.StatsOf("tgi").Skips[phase.SpansMissing].Load())
}

func TestLoneHandlerWithNoTimesIsCountedAsLostSpans(t *testing.T) {
	spans := spantest.OneRequest("tgi")
	handler := spans[len(spans)-1]
	handler.Attributes().Remove("inference_time")
	r := spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(handler))
	assert.Empty(t, r.Finish()[0].Attr(attr.ErrorType), "an abort and a failure look alike")
	assert.EqualValues(t, 1, r.StatsOf("tgi").Skips[phase.SpansMissing].Load())
}
