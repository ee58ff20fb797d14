package sglang_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

func TestPromises(t *testing.T) { spantest.Promises(t, spantest.Captures(t, "sglang")...) }

func TestGolden(t *testing.T) { spantest.Golden(t, spantest.Captures(t, "sglang")...) }

func TestShowsAFailureOnlyOnThePhaseThatItEndedIn(t *testing.T) {
	run := func(reason string, missing ...string) string {
		spans := spantest.OneRequest("sglang")
		thread := spantest.Named(spans, "Scheduler")
		thread.Status().SetCode(ptrace.StatusCodeError)
		thread.Attributes().PutStr("reason", reason)
		return spantest.Outline(spantest.New(t, assemble.Settings{}).Send(spantest.Without(spans, func(s testbed.Span) bool { return slices.Contains(missing, s.Name()) })).Finish())
	}
	assert.Equal(t, spantest.Whole+" !failed", run("out of memory"))
	assert.Equal(t, spantest.Whole, run("have unclosed span, auto closed"), "a request that finished was not aborted")
	assert.Equal(t, "queue 40ms", run("out of memory", "prefill_forward", "decode_forward"))
	assert.Equal(t, "queue ~320ms !failed", run("out of memory", "prefill_waiting", "prefill_forward", "decode_forward"))
}

func TestLegThatIsAbortedWhileQueued(t *testing.T) {
	spans := testbed.Spans(testbed.Batches(t, "sglang/pd-level1.otlp.jsonl")...)
	for _, s := range spans {
		if s.Attributes().Remove(attr.FinishReasons); s.Attr("tp_rank") != "" {
			s.Status().SetCode(ptrace.StatusCodeError)
			s.Attributes().PutStr("reason", "have unclosed span, auto closed")
		}
	}
	later := []string{"prefill_waiting", "prefill_forward", "prefill_transfer_kv_cache", "decode_waiting", "decode_forward"}
	out := spantest.New(t, assemble.Settings{}).Send(spantest.Without(spans, func(s testbed.Span) bool {
		return s.TraceID() != spans[0].TraceID() || slices.Contains(later, s.Name())
	})).Finish()
	assert.Equal(t, "queue 15ms, queue ~198ms !aborted, queue 3ms, queue ~194ms !aborted", spantest.Outline(out))
}

func TestHealthCheckIsMarked(t *testing.T) {
	for _, s := range spantest.New(t, assemble.Settings{}).Send(testbed.Batches(t, "sglang/unified-no-overlap.otlp.jsonl")...).Finish() {
		if s.Attr(attr.Engine) != "" {
			assert.Equal(t, strings.HasSuffix(s.TraceID().String(), "6d42"), s.Attr(attr.Probe) == "true", s.Name())
		}
	}
}
