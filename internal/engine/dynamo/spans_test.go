package dynamo_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

// tolerance is wide because the truth is a worker's clock, or the client's.
const tolerance = 15 * time.Millisecond

var runs = []string{"agg", "agg-router-queue", "pd", "pd-round-robin", "pd-lifecycle", "pd-bootstrap"}

type truth struct {
	Case, Layout, Outcome string
	RequestID             string `json:"request_id"`
	TraceID               string `json:"trace_id"`
	Client                struct {
		First uint64 `json:"first_token,string"`
		Last  uint64 `json:"last_token,string"`
	}
	Phases []struct {
		Phase, Where string
		Start        uint64 `json:"start_unix_nano,string"`
		End          uint64 `json:"end_unix_nano,string"`
	}
}

func truths(t *testing.T, run string) (rows []truth) {
	t.Helper()
	for _, line := range testbed.Lines(t, "dynamo/real/"+run+".truth.jsonl") {
		var row truth
		require.NoError(t, json.Unmarshal(line, &row))
		rows = append(rows, row)
	}
	return rows
}

func spansOf(t *testing.T, run string) []ptrace.Traces {
	t.Helper()
	return testbed.Batches(t, "dynamo/real/"+run+".otlp.jsonl.gz")
}

// request is a request span with its phases.
type request struct {
	testbed.Span
	phases []testbed.Span
}

func requestsOf(t *testing.T, out []testbed.Span) map[string]request {
	t.Helper()
	spantest.RequireSound(t, out)
	phases, byID := spantest.PhasesOf(out), map[string]request{}
	for _, s := range out {
		if id := s.Attr(attr.RequestID); id != "" {
			require.NotContains(t, byID, id, "a second request")
			byID[id] = request{s, phases[spanio.KeyOf(s.Span)]}
		}
	}
	return byID
}

func (r request) phase(t *testing.T, name string) testbed.Span {
	t.Helper()
	i := slices.IndexFunc(r.phases, func(s testbed.Span) bool { return s.Name() == name })
	require.GreaterOrEqual(t, i, 0, "no %s in %s", name, spantest.Outline(r.phases))
	return r.phases[i]
}

// checkBounds compares the instants that Dynamo can see with the truth.
func checkBounds(t *testing.T, row truth, r request) {
	t.Helper()
	var waited time.Duration
	for _, p := range row.Phases {
		switch {
		case p.Where == "frontend":
			assert.Less(t, spantest.Nanos(r.phase(t, "prefill_forward").StartTimestamp(), p.End), tolerance, row.Case)
		case row.Outcome != "success":
		case row.Layout == "pd-bootstrap" && p.Phase == "kv_transfer", row.Layout != "pd-bootstrap" && p.Phase == "prefill":
			assert.Less(t, spantest.Nanos(r.phase(t, "prefill_forward").EndTimestamp(), p.End), tolerance, row.Case)
		case p.Where == "decode engine":
			waited = time.Duration(p.End - p.Start)
		}
	}
	if row.Client.First != 0 && row.Case != "one_token" {
		decode := r.phase(t, "decode_forward")
		assert.Less(t, spantest.Nanos(decode.StartTimestamp(), row.Client.First), tolerance, row.Case)
		// A failure comes a step after the last token.
		assert.Less(t, spantest.Nanos(decode.EndTimestamp(), row.Client.Last), 2*tolerance, row.Case)
	}
	for _, p := range r.phases {
		if strings.HasPrefix(p.Name(), "decode_waiting") {
			waited -= spantest.Length(p)
		}
	}
	assert.Less(t, waited, 100*time.Millisecond, "the decode worker's queue is shown as something else: %s", spantest.Outline(r.phases))
}

func checkOutcome(t *testing.T, row truth, r request) {
	t.Helper()
	want := map[string]string{"aborted": "aborted", "error": "failed"}[row.Outcome]
	assert.Equal(t, row.TraceID, r.TraceID().String())
	assert.Equal(t, want, r.Attr(attr.ErrorType), row.Case)
	if row.Case == "unknown_model" {
		assert.Empty(t, r.Attr(attr.Model))
		assert.Empty(t, r.phases)
		return
	}
	assert.Equal(t, "smol", r.Attr(attr.Model), row.Case)
	for i, p := range r.phases {
		assert.Equal(t, "smol", p.Attr(attr.Model))
		assert.Contains(t, []string{"", "internal", "cancelled"}, p.Status().Message())
		if i == len(r.phases)-1 {
			assert.Equal(t, want, p.Attr(attr.ErrorType), row.Case)
		} else {
			assert.Empty(t, p.Attr(attr.ErrorType), row.Case)
		}
	}
}

func TestSpansAgainstTruth(t *testing.T) {
	for _, run := range runs {
		t.Run(run, func(t *testing.T) {
			requests := requestsOf(t, spantest.New(t, assemble.Settings{}).Send(spansOf(t, run)...).Finish())
			for _, row := range truths(t, run) {
				r, traced := requests[row.RequestID]
				require.Equal(t, row.Case != "unsampled", traced, row.Case)
				if !traced {
					continue
				}
				checkOutcome(t, row, r)
				// Only a record or lifecycle tracing has a cancelled request's first token.
				if row.Outcome != "aborted" || run == "pd-lifecycle" {
					checkBounds(t, row, r)
				} else if row.Client.First != 0 {
					r.phase(t, "inference")
				}
			}
		})
	}
}

func TestWaitThatWasCutShortIsNoTransfer(t *testing.T) {
	requests := requestsOf(t, spantest.New(t, assemble.Settings{}).Send(spansOf(t, "pd")...).Finish())
	assert.Equal(t, "queue 3ms, prefill ~644ms, queue_or_transfer ~1ms !aborted", spantest.Outline(requests["54397893-e5b0-4e1b-9256-e0754546852d"].phases))
}

func TestPromises(t *testing.T) {
	spantest.Promises(t, "dynamo/real/agg.otlp.jsonl.gz", "dynamo/real/pd-bootstrap.otlp.jsonl.gz", "dynamo/real/edges.otlp.jsonl.gz", "dynamo/real/edges-lifecycle.otlp.jsonl.gz")
}

// outlines describes the requests of an edges run, by their case.
func outlines(t *testing.T, out []testbed.Span) map[string]string {
	t.Helper()
	cases, got := map[string]string{}, map[string]string{}
	for _, s := range out {
		if s.Name() == "http-request" {
			cases[s.TraceID().String()] = s.Attr("x_request_id")
		}
	}
	for _, r := range requestsOf(t, out) {
		got[cases[r.TraceID().String()]] = strings.TrimSpace(r.Attr(attr.ErrorType) + " [" + spantest.Outline(r.phases) + "] " + r.Attr(attr.OutputTokens))
	}
	delete(got, "warm")
	return got
}

func TestEdges(t *testing.T) {
	assert.Equal(t, map[string]string{
		"bad_json":           "failed []",
		"invalid":            "failed []",
		"batch":              "[queue 3ms, prefill ~54ms, decode 210ms]",
		"messages":           "[queue 1ms, prefill ~69ms, decode 112ms] 8",
		"completions_failed": "failed [queue 1ms, prefill ~55ms, decode 80ms !failed] 5",
		"left_in_prefill":    "aborted [queue 6ms, inference ~309ms !aborted]",
		"left_unary":         "aborted [queue 3ms, prefill ~68ms, decode 429ms !aborted] 28",
		"migrated":           "[queue 1ms, prefill ~126ms, decode 151ms !failed, queue 0s, inference ~474ms] 30",
	}, outlines(t, spantest.New(t, assemble.Settings{}).Send(spansOf(t, "edges")...).Finish()))

	// Here the http-request spans of these two last 13 ms and 1 ms.
	lifecycle := outlines(t, spantest.New(t, assemble.Settings{}).Send(spansOf(t, "edges-lifecycle")...).Finish())
	assert.Equal(t, "aborted [queue 7ms, inference ~308ms !aborted]", lifecycle["left_in_prefill"])
	assert.Equal(t, "aborted [queue 2ms, inference ~498ms !aborted]", lifecycle["left_unary"])
}

func TestWholeRequestsDoNotWait(t *testing.T) {
	for _, run := range runs {
		r := spantest.New(t, assemble.Settings{}).Send(spansOf(t, run)...)
		requests := requestsOf(t, testbed.Spans(r.Out...))
		for _, row := range truths(t, run) {
			if row.Outcome == "success" && row.Case != "unsampled" {
				// A long wait on a decode worker is judged by neighbours that are yet to come.
				if row.Case != "burst" && row.Case != "slow_link" {
					assert.NotEmpty(t, requests[row.RequestID].phases, "%s %s", run, row.Case)
				}
			}
		}
		r.Finish()
		assert.Zero(t, r.StateSize(), run)
	}
}

func TestEngineUnderAWorkerKeepsItsPhases(t *testing.T) {
	own := testbed.Spans(spansOf(t, "agg")...)
	worker, inner := spantest.Named(own, "handle_payload"), spantest.OneRequest("vllm")
	inner[0].SetTraceID(worker.TraceID())
	inner[0].SetParentSpanID(worker.SpanID())
	phases := spantest.PhasesOf(spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(append(inner, own...)...)).Finish())
	assert.Equal(t, spantest.Whole, spantest.Outline(phases[spanio.KeyOf(inner[0].Span)]))
	assert.Equal(t, "queue 2ms, prefill ~189ms, decode 186ms", spantest.Outline(phases[spanio.KeyOf(spantest.Named(own, "http-request").Span)]))
}
