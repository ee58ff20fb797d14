package vllm_test

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/engine/vllm"
	"github.com/phasetree/phasetree/internal/model/phase"
	rt "github.com/phasetree/phasetree/internal/testing/replytest"
)

func TestRecordedReplies(t *testing.T) { rt.MatchGolden(t, rt.Recorded(t, vllm.Name)) }

func TestRepliesAgainstTheScheduler(t *testing.T) {
	var stamps map[string]struct{ Queued, Scheduled, FirstToken, LastToken pcommon.Timestamp }
	data, err := os.ReadFile("testdata/replies.truth.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &stamps))
	require.NotEmpty(t, stamps)
	for name, want := range stamps {
		x := rt.Named(t, vllm.Name, name)
		r := x.Record(t)
		require.Len(t, r.Phases, 3, name)
		for i, bounds := range []phase.Interval{{Start: want.Queued, End: want.Scheduled}, {Start: want.Scheduled, End: want.FirstToken}, {Start: want.FirstToken, End: want.LastToken}} {
			assert.Equal(t, []phase.Kind{phase.Queue, phase.Prefill, phase.Decode}[i], r.Phases[i].Kind, name)
			assert.InDelta(t, bounds.Duration(), r.Phases[i].Duration(), float64(5*time.Millisecond), name)
			// Its place is late by the time that the API process took to pass a token on.
			late := phase.Between(bounds.Start, r.Phases[i].Start)
			assert.True(t, late >= 0 && late < 100*time.Millisecond, "%s is %v late", name, late)
		}
	}
}

func TestRepliesOfADecodeLeg(t *testing.T) {
	// Each has 11 tokens in 200 ms.
	timed := func(before, queue, prefill int, more string) rt.Exchange {
		return rt.New(vllm.Name, rt.Chat, rt.Unary, rt.At(before+queue+prefill+200, fmt.Sprintf(
			`{"usage":{"prompt_tokens":90,"completion_tokens":11},%s"metrics":{"queue_time_ms":%d,"time_to_first_token_ms":%d,"generation_time_ms":200}}`, more, queue, prefill)))
	}
	const fetch = `{"kv_transfer_params":{"do_remote_prefill":true,"do_remote_decode":false}}`
	const keep = `{"kv_transfer_params":{"do_remote_prefill":false,"do_remote_decode":true}}`
	rt.Cases{
		"no leg":                  timed(5, 900, 20, "").Is("queue=900 prefill=20 decode=200"),
		"a prefill leg":           timed(300, 900, 20, "").Asking(keep).Is("queue=900 prefill=20 decode=200"),
		"a short wait":            timed(5, 50, 20, "").Asking(fetch).Is("kv_transfer=~50 decode=220"),
		"a long wait":             timed(5, 900, 20, "").Asking(fetch).Is("queue_or_transfer=~900 decode=220"),
		"it prefills after all":   timed(5, 50, 2000, "").Asking(fetch).Is("queue_or_transfer=~50 prefill=2000 decode=200"),
		"vllm-router's id":        timed(300, 900, 20, `"id":"cmpl-___prefill_addr_p:1___decode_addr_d:1_0f",`).Is("queue_or_transfer=~900 decode=220"),
		"a prompt cached whole":   timed(300, 900, 20, `"usage":{"prompt_tokens_details":{"cached_tokens":90}},`).Is("queue_or_transfer=~900 decode=220"),
		"perhaps behind a router": timed(300, 900, 20, "").Is("queue=~900 prefill=20 decode=200"),
		"a stream with no timings": rt.New(vllm.Name, rt.Chat, rt.SSE, rt.At(100, rt.Token), rt.At(500, rt.Token+rt.Finish)).
			Asking(fetch).Is("queue_or_transfer=~100 decode=400"),
	}.Run(t)
	assert.Equal(t, phase.RoleDecode, timed(5, 50, 20, "").Asking(fetch).Record(t).Role)
}

func TestAReplyNamesItsEngine(t *testing.T) {
	assert.Same(t, &vllm.Engine, rt.Named(t, vllm.Name, "chat-unary").Call(t, rt.Whole).Engine)
}

func TestTheProxyMakesNoMetrics(t *testing.T) {
	assert.Empty(t, rt.Metrics(t, rt.Recorded(t, vllm.Name)...), "its page has them")
}
