package ollama_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/engine/ollama"
	rt "github.com/phasetree/phasetree/internal/testing/replytest"
)

func recorded(t *testing.T, name string) rt.Exchange {
	t.Helper()
	return rt.Named(t, ollama.Name, name)
}

func release(version string) func(*rt.Exchange) {
	return func(x *rt.Exchange) { x.Pages = map[string]string{"/api/version": `{"version":"` + version + `"}`} }
}

// stated ends a reply of 3 s, of which 1,290 ms are in no timing.
const stated = `"done":true,"done_reason":"stop","total_duration":3000000000,"load_duration":10000000,` +
	`"prompt_eval_duration":200000000,"eval_count":200,"eval_duration":1500000000}` + "\n"

func chat(contentType string, chunks ...rt.Chunk) rt.Exchange {
	return rt.New(ollama.Name, "/api/chat", contentType, chunks...)
}

func TestRecordedReplies(t *testing.T) { rt.MatchGolden(t, rt.Recorded(t, ollama.Name)) }

func TestQueue(t *testing.T) {
	const queued, gap = "load=10 queue=~1290 prefill=200 decode=1500", "load=10 prefill=200 decode=1500"
	unary := chat(rt.Unary, rt.At(3000, "{"+stated))
	toolCall := chat(rt.NDJSON, rt.At(2999, `{"message":{"content":"","tool_calls":[{"function":{"name":"f"}}]},"done":false}`+"\n"), rt.At(3000, "{"+stated))
	rt.Cases{
		"a stream waits for its slot":       recorded(t, "queue-waiter-stream").Is("load=2 queue=~3753 prefill=212 decode=77"),
		"a unary call waits too":            recorded(t, "queue-waiter-unary").Is("load=6 queue=~3993 prefill=197 decode=53"),
		"sampling is no queue":              recorded(t, "reload-holder").With(release("0.24.0")).Is("load=2 prefill=228 decode=4449"),
		"nor is it in company":              recorded(t, "reload-holder").Concurrently().Is("load=2 prefill=228 decode=4449"),
		"slow sampling with nobody else":    unary.With(release("0.29.9")).Is(gap),
		"the same in company":               unary.Concurrently().Is(queued),
		"a held-back tool call is no queue": toolCall.Is(gap),
		"a build with no version":           unary.With(release("0.0.0")).Is(gap),
		"0.30 times its sampling":           unary.With(release("0.30.0-rc1")).Is(queued),
		"and so does 1.0":                   toolCall.With(release("1.0.2")).Is(queued),
		"on /v1 it may be a load": rt.New(ollama.Name, rt.Chat, rt.SSE,
			rt.At(3200, rt.Token), rt.At(3500, rt.Token+rt.Finish+rt.Event(`{"choices":[],"timings":{"prompt_ms":200,"predicted_ms":300}}`)),
		).Concurrently().Is("prefill=200 decode=300"),
	}.Run(t)
}

func TestThinkingIsNoQueue(t *testing.T) {
	const format, thought = `{"model":"m","format":{"type":"object"}}`, `{"message":{"thinking":"hm"},`
	unary := chat(rt.Unary, rt.At(3000, thought+stated)).With(release("0.33.0"))
	stream := chat(rt.NDJSON, rt.At(900, thought+`"done":false}`+"\n"), rt.At(3000, `{"message":{"content":"{}"},`+stated))
	rt.Cases{
		"unary":    unary.Asking(format).Is("load=10 inference=~2990"),
		"streamed": stream.Asking(format).Is("load=10 prefill=~890 decode=~2100"),
		"on /v1": rt.New(ollama.Name, rt.Chat, rt.SSE,
			rt.At(900, rt.Event(`{"choices":[{"delta":{"reasoning":"hm"}}]}`)), rt.At(3000, rt.Token+rt.Finish+rt.Event(`{"timings":{"prompt_ms":20,"predicted_ms":300}}`)),
		).Asking(`{"response_format":{"type":"json_object"}}`).Is("prefill=~900 decode=2100"),
		"with no format it runs once": unary.Asking(`{"format":""}`).Is("load=10 queue=~1290 prefill=200 decode=1500"),
	}.Run(t)
}

func TestFailures(t *testing.T) {
	rt.Cases{
		"a stream ends silently":      recorded(t, "v1-runner-dies-mid-stream").Is("prefill=~502 decode=60 truncated"),
		"a stream ends with an error": recorded(t, "runner-dies-mid-stream").Is("prefill=~513 decode=56 failed"),
		"a unary reply is not done":   chat(rt.Unary, rt.At(900, `{"model":"m","message":{"content":"aaa"},"done":false}`)).Is("truncated"),
	}.Run(t)
}

func TestEachModelIsAWorker(t *testing.T) {
	assert.Equal(t, "tiny", recorded(t, "chat-stream").Record(t).Worker)
	assert.Equal(t, "tiny", chat(rt.Unary, rt.At(3000, `{"model":"tiny:latest",`+stated)).Record(t).Worker)
}

func TestEveryRequestMetric(t *testing.T) {
	assert.Equal(t, map[string]string{
		"gen_ai.server.request.duration tiny":          "1, 4.04s",
		"gen_ai.server.time_to_first_token tiny":       "1, 3.97s",
		"gen_ai.server.time_per_output_token tiny":     "1, 0.01s",
		"phasetree.inter_token_latency tiny":           "11, 0.08s",
		"phasetree.engine.phase.duration tiny load":    "1, 0.00s",
		"phasetree.engine.phase.duration tiny queue":   "1, 3.75s",
		"phasetree.engine.phase.duration tiny prefill": "1, 0.21s",
		"phasetree.engine.phase.duration tiny decode":  "1, 0.08s",
		"phasetree.requests.finished tiny success":     "1",
		"phasetree.requests.finished tiny aborted":     "1",
		"phasetree.requests.finished tiny rejected":    "1",
		"phasetree.requests.finished error":            "1",
		"phasetree.tokens.input tiny":                  "320",
		"phasetree.tokens.output tiny":                 "12",
	}, rt.Metrics(t, recorded(t, "queue-waiter-stream"), recorded(t, "cancel-stream"), recorded(t, "cold-burst-2"), recorded(t, "unknown-model"), recorded(t, "load-only")))
}

func TestAQueueIsNeverCountedAsPrefill(t *testing.T) {
	got := rt.Metrics(t, recorded(t, "queue-waiter-v1-stream"))
	assert.Equal(t, "1, 4.37s", got["gen_ai.server.time_to_first_token tiny"])
	assert.NotContains(t, got, "phasetree.engine.phase.duration tiny prefill")
}

func TestNoFirstTokenTimeWhereAWaitMayHide(t *testing.T) {
	x := recorded(t, "reload-holder")
	assert.Equal(t, "1, 0.23s", rt.Metrics(t, x)["gen_ai.server.time_to_first_token tiny"])
	assert.NotContains(t, rt.Metrics(t, x.Concurrently()), "gen_ai.server.time_to_first_token tiny")
}
