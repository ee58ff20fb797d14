package spantest

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

// Captures lists the trace captures of some engines.
func Captures(tb testing.TB, engines ...string) (names []string) {
	tb.Helper()
	for _, engine := range engines {
		paths, err := filepath.Glob(testbed.Capture(tb, engine+"/*.otlp.jsonl"))
		require.NoError(tb, err)
		require.NotEmpty(tb, paths)
		for _, path := range paths {
			names = append(names, engine+"/"+filepath.Base(path))
		}
	}
	return names
}

// Truth is what is known of one request from outside its spans.
type Truth struct {
	Trace  string `json:"trace_id"`
	Span   string `json:"span_id"`
	Case   string `json:"case"`
	Role   string `json:"role"`
	Phases []struct {
		Phase string `json:"phase"`
		Basis string `json:"basis"`
		Start uint64 `json:"start_unix_nano,string"`
		End   uint64 `json:"end_unix_nano,string"`
	} `json:"phases"`

	// vLLM's own stamps.
	Queued     uint64 `json:"queued_ns"`
	Scheduled  uint64 `json:"scheduled_ns"`
	FirstToken uint64 `json:"first_token_ns"`
	LastToken  uint64 `json:"last_token_ns"`
	KVStart    uint64 `json:"kv_wait_start_ns"`
	KVLanded   uint64 `json:"kv_landed_ns"`
}

// TruthOf reads the truth beside a capture.
func TruthOf(tb testing.TB, capture string) map[spanio.Key]Truth {
	tb.Helper()
	return RowsOf[Truth](tb, capture)
}

// RowsOf is TruthOf for an engine whose rows say more.
func RowsOf[Row any](tb testing.TB, capture string) map[spanio.Key]Row {
	tb.Helper()
	rows := map[spanio.Key]Row{}
	for _, line := range testbed.Lines(tb, strings.Replace(capture, ".otlp.", ".truth.", 1)) {
		var row Row
		var named Truth
		require.NoError(tb, json.Unmarshal(line, &row))
		require.NoError(tb, json.Unmarshal(line, &named))
		ids, err := hex.DecodeString(named.Trace + named.Span)
		require.NoError(tb, err)
		rows[spanio.Key{Trace: pcommon.TraceID(ids), Span: pcommon.SpanID(ids[16:])}] = row
	}
	return rows
}

// MatchTruth checks each phase of some captures against their truth.
func MatchTruth(t *testing.T, captures ...string) {
	t.Helper()
	for _, capture := range captures {
		t.Run(capture, func(t *testing.T) {
			found := PhasesOf(New(t, assemble.Settings{}).Send(testbed.Batches(t, capture)...).Finish())
			for key, row := range TruthOf(t, capture) {
				require.Len(t, found[key], len(row.Phases), row.Case)
				for i, want := range row.Phases {
					got := found[key][i]
					assert.Equal(t, want.Phase, got.Attr(attr.Phase), row.Case)
					assert.Less(t, max(Nanos(got.StartTimestamp(), want.Start), Nanos(got.EndTimestamp(), want.End)), 3*time.Microsecond, row.Case)
					if want.Basis == "estimate" {
						assert.Equal(t, "estimated", got.Attr(attr.Timing), row.Case)
					}
				}
				delete(found, key)
			}
			assert.Empty(t, found, "phases under a span that is no request")
		})
	}
}

// Golden compares the phases of some captures with testdata/phases.golden. That
// also pins the ids of phase spans, which stored traces rely on.
func Golden(t *testing.T, names ...string) {
	t.Helper()
	var got strings.Builder
	for _, name := range names {
		fmt.Fprintln(&got, "#", name)
		spans := New(t, assemble.Settings{}).Send(testbed.Batches(t, name)...).Finish()
		phases := PhasesOf(spans)
		for _, s := range spans {
			if s.Attr(attr.Engine) == "" || IsPhase(s) {
				continue
			}
			fmt.Fprintf(&got, "%s %q id=%s model=%s role=%s tokens=%s/%s\n", s.SpanID(), s.Name(),
				s.Attr(attr.RequestID), s.Attr(attr.Model), s.Attr(attr.Role), s.Attr(attr.InputTokens), s.Attr(attr.OutputTokens))
			for _, p := range phases[spanio.KeyOf(s.Span)] {
				line := fmt.Sprintf("  %s %s %s +%v %v %s", p.SpanID(), p.Name(), p.Attr(attr.Timing),
					Nanos(s.StartTimestamp(), uint64(p.StartTimestamp())), Length(p), p.Attr(attr.ErrorType))
				fmt.Fprintln(&got, strings.TrimRight(line, " ")+strings.Repeat(" retract", p.Events().Len()))
			}
		}
	}
	path := filepath.Join("testdata", "phases.golden")
	if *testbed.Update {
		require.NoError(t, os.WriteFile(path, []byte(got.String()), 0o600))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, string(want), got.String(), "if the change is right, run the test with -update")
}
