package assemble

import (
	"encoding/hex"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/attr"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/testbed"
)

var update = flag.Bool("update", false, "write the golden files again")

// captures lists the trace captures in some folders of testdata/.
func captures(tb testing.TB, folders ...string) (names []string) {
	tb.Helper()
	for _, folder := range folders {
		paths, err := filepath.Glob(testbed.Path(tb, "testdata", folder, "*.otlp.jsonl"))
		require.NoError(tb, err)
		require.NotEmpty(tb, paths)
		for _, path := range paths {
			names = append(names, folder+"/"+filepath.Base(path))
		}
	}
	return names
}

type truth struct {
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

func truthOf(tb testing.TB, capture string) map[engine.Key]truth {
	tb.Helper()
	rows := map[engine.Key]truth{}
	for _, line := range testbed.Lines(tb, strings.Replace(capture, ".otlp.", ".truth.", 1)) {
		var row truth
		require.NoError(tb, json.Unmarshal(line, &row))
		ids, err := hex.DecodeString(row.Trace + row.Span)
		require.NoError(tb, err)
		rows[engine.Key{Trace: pcommon.TraceID(ids), Span: pcommon.SpanID(ids[16:])}] = row
	}
	return rows
}

func TestPhasesAreThoseOfTheTruth(t *testing.T) {
	for _, capture := range captures(t, "tensorrt-llm", "triton", "tgi") {
		t.Run(capture, func(t *testing.T) {
			found := phasesOf(newRig(t, Settings{}).send(testbed.Batches(t, capture)...).finish())
			for key, row := range truthOf(t, capture) {
				require.Len(t, found[key], len(row.Phases), row.Case)
				for i, want := range row.Phases {
					got := found[key][i]
					assert.Equal(t, want.Phase, got.Attr(attr.Phase), row.Case)
					assert.Less(t, max(nanos(got.StartTimestamp(), want.Start), nanos(got.EndTimestamp(), want.End)), 3*time.Microsecond, row.Case)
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

func TestVLLMPhasesLieOnTheEnginesOwnStamps(t *testing.T) {
	var errs []time.Duration
	for _, name := range []string{"basic", "queueing", "preemption", "one-token", "decoy"} {
		capture := "vllm/" + name + ".otlp.jsonl"
		// With no wait: these phases must leave with their request span.
		found := phasesOf(testbed.Spans(newRig(t, Settings{}).send(testbed.Batches(t, capture)...).out...))
		for key, row := range truthOf(t, capture) {
			stamps := slices.Compact([]uint64{row.Queued, row.Scheduled, row.FirstToken, row.LastToken})
			require.Len(t, found[key], len(stamps)-1)
			for i, got := range found[key] {
				assert.Equal(t, []string{"prefill_waiting", "prefill_forward", "decode_forward"}[i], got.Name())
				assert.InDelta(t, stamps[i+1]-stamps[i], length(got), float64(5*time.Microsecond))
				errs = append(errs, nanos(got.StartTimestamp(), stamps[i]))
			}
		}
	}
	slices.Sort(errs)
	assert.Less(t, errs[len(errs)/2], 2*time.Millisecond)
	assert.Less(t, errs[len(errs)*99/100], 10*time.Millisecond)
}

// The golden files also pin the ids of phase spans, which stored traces rely on.
func TestGolden(t *testing.T) {
	for folder, names := range map[string][]string{
		"vllm":         {"vllm/basic.otlp.jsonl"},
		"sglang":       captures(t, "sglang"),
		"tensorrt-llm": captures(t, "tensorrt-llm"),
		"triton":       captures(t, "triton"),
		"tgi":          captures(t, "tgi"),
	} {
		var got strings.Builder
		for _, name := range names {
			fmt.Fprintln(&got, "#", name)
			spans := newRig(t, Settings{}).send(testbed.Batches(t, name)...).finish()
			phases := phasesOf(spans)
			for _, s := range spans {
				if s.Attr(attr.Engine) == "" || isPhase(s) {
					continue
				}
				fmt.Fprintf(&got, "%s %q id=%s model=%s role=%s tokens=%s/%s\n", s.SpanID(), s.Name(),
					s.Attr(attr.RequestID), s.Attr(attr.Model), s.Attr(attr.Role), s.Attr(attr.InputTokens), s.Attr(attr.OutputTokens))
				for _, p := range phases[engine.KeyOf(s.Span)] {
					line := fmt.Sprintf("  %s %s %s +%v %v %s", p.SpanID(), p.Name(), p.Attr(attr.Timing),
						nanos(s.StartTimestamp(), uint64(p.StartTimestamp())), length(p), p.Attr(attr.ErrorType))
					fmt.Fprintln(&got, strings.TrimRight(line, " ")+strings.Repeat(" retract", p.Events().Len()))
				}
			}
		}
		path := filepath.Join("testdata", folder+".golden")
		if *update {
			require.NoError(t, os.WriteFile(path, []byte(got.String()), 0o600))
		}
		want, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, string(want), got.String(), "if the change is right, run the test with -update")
	}
}
