package main

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/cli/replay"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
)

const replayed = "triton/llm.otlp.jsonl"

func TestReplayMovesEverythingByOneAmountToThePresent(t *testing.T) {
	backend, recorded := testbed.StartBackend(t), testbed.Batches(t, replayed)
	began := time.Now()
	out, _, err := execute(t, asLines(t, recorded...), "replay", "-", "--to", backend.GRPC)
	require.NoError(t, err)
	assert.Equal(t, "Sent 60 spans.\n", out)

	got := backend.Traces.AllTraces()
	var latest time.Time
	for _, td := range got {
		if end := replay.LatestEnd(td).AsTime(); end.After(latest) {
			latest = end
		}
	}
	assert.WithinRange(t, latest, began, time.Now())
	before, after := testbed.Spans(recorded...), testbed.Spans(got...)
	shift := phase.Between(before[0].StartTimestamp(), after[0].StartTimestamp())
	for i, s := range before {
		assert.Equal(t, shift, phase.Between(s.EndTimestamp(), after[i].EndTimestamp()))
		assert.Equal(t, shift, phase.Between(s.Events().At(0).Timestamp(), after[i].Events().At(0).Timestamp()))
	}
}

func TestReplayKeepsTimesOverHTTP(t *testing.T) {
	backend := testbed.StartBackend(t)
	for _, path := range []string{"", "/v1/traces"} {
		backend.Traces.Reset()
		_, _, err := execute(t, "", "replay", testbed.Capture(t, replayed), "--keep-times", "--to", "http://"+backend.HTTP+path)
		require.NoError(t, err)
		assert.Equal(t, asLines(t, testbed.Batches(t, replayed)...), asLines(t, backend.Traces.AllTraces()...))
	}
}

func TestReplayCutsALargeDocumentToFit(t *testing.T) {
	backend, large := testbed.StartBackend(t), workload.Spec{Engine: "triton", First: 1, Requests: 60, Tokens: 1000}.Batches(1000)
	_, _, err := execute(t, asLines(t, large...), "replay", "--keep-times", "--to", backend.GRPC)
	require.NoError(t, err)
	assert.Len(t, backend.Traces.AllTraces(), 2)
	assert.Equal(t, 180, backend.Traces.SpanCount())
}

func TestReplaySendsHeadersAndReportsARefusal(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer token", r.Header.Get("Authorization"))
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()
	_, _, err := execute(t, "", "replay", testbed.Capture(t, replayed), "--to", server.URL, "--header", "Authorization=Bearer token")
	require.ErrorContains(t, err, "sending stopped after 0 spans")
	assert.ErrorContains(t, err, "401")
}
