package llamacpp_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/engine/llamacpp"
	rt "github.com/phasetree/phasetree/internal/testing/replytest"
)

func TestRecordedReplies(t *testing.T) {
	exchanges := rt.Recorded(t, llamacpp.Name)
	for i := range exchanges {
		exchanges[i].Concurrent = strings.HasPrefix(exchanges[i].Name, "queue-waiter")
	}
	rt.MatchGolden(t, exchanges)
}

func TestPhasesOfReplies(t *testing.T) {
	recorded := func(name string) rt.Exchange { return rt.Named(t, llamacpp.Name, name) }
	timed := func(prompt, predicted string) string {
		return `{"choices":[{"finish_reason":"stop"}],"timings":{"prompt_ms":` + prompt + `,"predicted_ms":` + predicted + `,"predicted_n":9}}`
	}
	unary := func(prompt, predicted string) rt.Exchange {
		return rt.New(llamacpp.Name, rt.Chat, rt.Unary, rt.At(500, timed(prompt, predicted)))
	}
	stream := func(path string, chunks ...rt.Chunk) rt.Exchange {
		return rt.New(llamacpp.Name, path, rt.SSE, chunks...)
	}
	rt.Cases{
		"it waits for its slot":            recorded("queue-waiter-stream").Concurrently().Is("queue=~4267 prefill=237 decode=252"),
		"alone, that wait may be a load":   recorded("queue-waiter-stream").Is("prefill=237 decode=252"),
		"progress is no output":            recorded("return-progress").Is("queue=~10 prefill=2189 decode=156"),
		"two choices fake no queue":        recorded("n2-unary").Is(""),
		"another server's timings":         unary("100", "390").With(func(x *rt.Exchange) { x.Engine = "" }).Is("queue=~10 prefill=100 decode=390"),
		"timings longer than the request":  unary("400", "400").Is(""),
		"negative timings":                 unary("100", "-1").Is(""),
		"timings of the wrong type":        unary("100", `"9"`).Is(""),
		"timings that overflow":            unary("100", "1e15").Is(""),
		"no decode time fakes no queue":    unary("100", "null").Is(""),
		"held-back text":                   stream(rt.Chat, rt.At(900, rt.Token), rt.At(1000, rt.Event(timed("100", "890")))).Is("queue=~10 prefill=100 decode=890"),
		"a stream outlives its bad timing": stream(rt.Chat, rt.At(100, rt.Token), rt.At(500, rt.Token+rt.Event(timed("NaN", "1")))).Is("prefill=~100 decode=400"),
		"a Responses stream with timings": stream("/v1/responses",
			rt.At(110, rt.Event(`{"type":"response.output_text.delta","delta":"a"}`)),
			rt.At(500, rt.Event(`{"type":"response.completed","response":{"status":"completed"},"timings":{"prompt_ms":100,"predicted_ms":390}}`)),
		).Is("queue=~10 prefill=100 decode=390"),
		"a client removed the end mark": stream("/completion", rt.At(100, rt.Event(`{"content":"a"}`)), rt.At(500, rt.Event(`{"content":""}`))).
			Asking(`{"response_fields":["content"]}`).Is("prefill=~100 decode=400"),
	}.Run(t)
}

func TestTheProxyCountsNoTokens(t *testing.T) {
	got := rt.Metrics(t, rt.Recorded(t, llamacpp.Name)...)
	assert.Contains(t, got, "gen_ai.server.request.duration tiny")
	for name := range got {
		assert.NotContains(t, name, "phasetree.tokens.", "its page does")
	}
}
