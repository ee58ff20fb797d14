package sglang_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/engine/sglang"
	"github.com/phasetree/phasetree/internal/model/phase"
	rt "github.com/phasetree/phasetree/internal/testing/replytest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// stamped is a line of replies.jsonl: an exchange, and the phases that the scheduler went through.
type stamped struct {
	rt.Exchange
	Truth []struct {
		Phase      string
		Start, End pcommon.Timestamp
	}
}

func TestRepliesAgainstTheScheduler(t *testing.T) {
	for _, line := range testbed.Lines(t, "sglang/replies.jsonl") {
		var x stamped
		require.NoError(t, json.Unmarshal(line, &x))
		x.Engine = sglang.Name
		for skew, timing := range map[time.Duration]phase.Timing{0: phase.Measured, time.Hour: phase.Derived, -time.Second: phase.Derived} {
			r := x.With(func(x *rt.Exchange) { x.Start += int64(skew) }).Record(t)
			for _, want := range x.Truth {
				i := slices.IndexFunc(r.Phases, func(p phase.Phase) bool { return p.Kind.String() == want.Phase })
				require.GreaterOrEqual(t, i, 0, "%s has no %s", x.Name, want.Phase)
				tolerance := float64(15 * time.Millisecond)
				if want.Phase == "decode" {
					tolerance *= 5 // The scheduler's own decode starts and ends up to a step away from the tokens.
				}
				assert.InDelta(t, skew, phase.Between(want.Start, r.Phases[i].Start), tolerance, "%s %s", x.Name, want.Phase)
				assert.InDelta(t, skew, phase.Between(want.End, r.Phases[i].End), tolerance, "%s %s", x.Name, want.Phase)
			}
			assert.Equal(t, timing, r.Last().Timing, x.Name)
		}
	}
}

func TestPhasesOfReplies(t *testing.T) {
	at := func(ms int) string { return fmt.Sprintf("%.3f", float64(rt.Epoch.UnixMilli()+int64(ms))/1000) }
	info := func(id, more string) string {
		return `"meta_info":{"id":"` + id + `","finish_reason":{"type":"length"},"completion_tokens":9,"request_received_ts":` + at(10) +
			`,"request_finished_ts":` + at(990) + `,"forward_entry_time":` + at(500) + `,` + more + `}`
	}
	unified := `"queue_time":0.3,"prefill_finished_time":` + at(600)
	unary := func(body string) rt.Exchange { return rt.New(sglang.Name, "/generate", rt.Unary, rt.At(1000, body)) }
	one := func(more string) rt.Exchange { return unary("{" + info("a", more) + "}") }
	aborted := func(status string) rt.Exchange {
		return rt.New(sglang.Name, "/generate", rt.SSE, rt.At(100, rt.Event(`{"output_ids":[],"meta_info":{"finish_reason":{"type":"abort","status_code":`+status+`}}}`)+rt.Event("[DONE]")))
	}
	batch := unary("[{" + info("a", unified) + "},{" + info("b", unified) + "}]")
	rt.Cases{
		"unified":             one(unified).Is("queue=300 prefill=100 decode=390"),
		"a chat's meta_info":  rt.New(sglang.Name, rt.Chat, rt.Unary, rt.At(1000, `{"choices":[{`+info("a", unified)+`}]}`)).Is("queue=300 prefill=100 decode=390"),
		"retracted":           one(unified + `,"num_retractions":1,"queue_time":0.7`).Is("queue=~490 prefill=100 decode=390"),
		"a decode leg":        one(`"queue_time":0.1,"decode_prebuilt_finish_time":` + at(501)).Is("kv_wait=~390 queue=100 decode=490"),
		"a prefill leg":       one(unified + `,"completion_tokens":1`).Asking(`{"bootstrap_room":7}`).Is("queue=~490 prefill=100 kv_transfer=~390"),
		"stamps out of order": one(`"prefill_finished_time":` + at(400)).Is(""),
		"stamps too wide":     one(unified + `,"request_finished_ts":` + at(5000)).Is(""),
		"a batch":             batch.Is(""),
		"an abort":            aborted("null").Is("aborted"),
		"a full queue":        aborted("503").Is("failed"),
	}.Run(t)
	assert.False(t, batch.Record(t).OutputTokens.Known, "one generation's count is not the call's")
}

func TestGenerateGetsTheServersModel(t *testing.T) {
	x := rt.New(sglang.Name, "/generate", rt.Unary, rt.At(1, `{"meta_info":{"weight_version":"default"}}`)).Asking(`{"text":"a"}`)
	x.Pages = map[string]string{"/v1/models": `{"data":[{"id":"served"}]}`}
	assert.Equal(t, "served", x.Record(t).Model)
	assert.Same(t, &sglang.Engine, x.Call(t, rt.Whole).Engine)
	assert.Empty(t, rt.Metrics(t, x), "its page has them")
}
