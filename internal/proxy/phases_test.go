package proxy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/proxy/report"
)

const (
	ms     = time.Millisecond
	sse    = "text/event-stream"
	ndjson = "application/x-ndjson"
	unary  = "application/json"
	chat   = "/v1/chat/completions"
	token  = `data: {"model":"m","choices":[{"index":0,"delta":{"content":"a"}}]}` + "\n\n"
	finish = `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}` + "\n\n"
)

func constructed(path, contentType string, chunks ...chunk) exchange {
	x := exchange{Status: 200, Headers: [][2]string{{"Content-Type", contentType}}, Chunks: chunks, EndAt: chunks[len(chunks)-1].At, engine: "ollama"}
	x.Request.Path, x.Request.Body = path, `{"model":"m"}`
	return x
}

func (x exchange) with(change func(*exchange)) exchange {
	change(&x)
	return x
}

func crowd(x *exchange) { x.crowded = true }

// outline gives each phase's length in ms, with ~ for an estimate, and the error.
func outline(r *report.Record) string {
	var parts []string
	for _, p := range r.Phases {
		parts = append(parts, fmt.Sprintf("%s=%s%d", p.Kind, map[phase.Timing]string{phase.Estimated: "~"}[p.Timing], p.Duration().Round(ms)/ms))
	}
	return strings.TrimSpace(strings.Join(parts, " ") + " " + r.Outcome.Type)
}

func TestPhases(t *testing.T) {
	timed := func(prompt, predicted string) string {
		return `{"choices":[{"finish_reason":"stop"}],"timings":{"prompt_ms":` + prompt + `,"predicted_ms":` + predicted + `,"predicted_n":9}}`
	}
	const toolCall = `{"model":"m","message":{"content":"","tool_calls":[{"function":{"name":"f"}}]},"done":false}` + "\n"
	const stated = `{"done":true,"done_reason":"stop","total_duration":3000000000,"load_duration":10000000,"prompt_eval_duration":200000000,"eval_count":200,"eval_duration":1500000000}` + "\n"

	for name, tc := range map[string]struct {
		exchange
		want string
	}{
		"llama.cpp waits for its slot":        {captured(t, "llama.cpp", "queue-waiter-stream"), "queue=~4267 prefill=237 decode=252"},
		"progress is no output":               {captured(t, "llama.cpp", "return-progress"), "queue=~10 prefill=2189 decode=156"},
		"two choices fake no queue":           {captured(t, "llama.cpp", "n2-unary"), ""},
		"Ollama waits for its slot":           {captured(t, "ollama", "queue-waiter-stream"), "load=2 queue=~3753 prefill=212 decode=77"},
		"a unary call waits too":              {captured(t, "ollama", "queue-waiter-unary"), "load=6 queue=~3993 prefill=197 decode=53"},
		"sampling is no queue":                {captured(t, "ollama", "reload-holder"), "load=2 prefill=228 decode=4449"},
		"nor is it in company":                {captured(t, "ollama", "reload-holder").with(crowd), "load=2 prefill=228 decode=4449"},
		"slow sampling with nobody else":      {constructed("/api/chat", unary, chunk{3000 * ms, stated}), "load=10 prefill=200 decode=1500"},
		"the same remainder in company":       {constructed("/api/chat", unary, chunk{3000 * ms, stated}).with(crowd), "load=10 queue=~1290 prefill=200 decode=1500"},
		"a held-back tool call is no queue":   {constructed("/api/chat", ndjson, chunk{2999 * ms, toolCall}, chunk{3000 * ms, stated}), "load=10 prefill=200 decode=1500"},
		"held-back text with timings":         {constructed(chat, sse, chunk{900 * ms, token}, chunk{1000 * ms, "data: " + timed("100", "890") + "\n\n"}), "queue=~10 prefill=100 decode=890"},
		"a held-back tool call with none":     {constructed(chat, sse, chunk{900 * ms, `data: {"choices":[{"delta":{"tool_calls":[{}]}}]}` + "\n\n" + finish}), "inference=~900"},
		"reasoning is output":                 {constructed(chat, sse, chunk{100 * ms, `data: {"choices":[{"delta":{"reasoning_content":"a"}}]}` + "\n\n"}, chunk{500 * ms, token + finish}), "prefill=~100 decode=400"},
		"pings are not":                       {constructed(chat, sse, chunk{5 * ms, `: {"content":"a"}` + "\n\n"}, chunk{100 * ms, token}, chunk{500 * ms, token + finish}), "prefill=~100 decode=400"},
		"CRLF, a BOM and data on two lines":   {constructed(chat, sse, chunk{100 * ms, "\ufeffdata:{\"choices\":[{\r\ndata: \"text\":\"a\"}]}\r\n\r\n"}, chunk{500 * ms, token + "data: [DONE]\r\n\r\n"}), "prefill=~100 decode=400"},
		"a broken event spoils no other":      {constructed(chat, sse, chunk{5 * ms, "data: {\"x\":[\"\n\n"}, chunk{100 * ms, token}, chunk{500 * ms, token + finish}), "prefill=~100 decode=400"},
		"timings longer than the request":     {constructed(chat, unary, chunk{500 * ms, timed("400", "400")}), ""},
		"negative timings":                    {constructed(chat, unary, chunk{500 * ms, timed("100", "-1")}), ""},
		"timings of the wrong type":           {constructed(chat, unary, chunk{500 * ms, timed("100", `"9"`)}), ""},
		"timings that overflow":               {constructed(chat, unary, chunk{500 * ms, timed("100", "1e15")}), ""},
		"no decode time fakes no queue":       {constructed(chat, unary, chunk{500 * ms, timed("100", "null")}), ""},
		"a stream outlives its bad timings":   {constructed(chat, sse, chunk{100 * ms, token}, chunk{500 * ms, token + "data: " + timed("NaN", "1") + "\n\n"}), "prefill=~100 decode=400"},
		"leaving after the end is no cancel":  {constructed(chat, sse, chunk{100 * ms, token}, chunk{500 * ms, token + finish}).with(func(x *exchange) { x.End = "client_cancel" }), "prefill=~100 decode=400"},
		"the connection breaks":               {constructed(chat, sse, chunk{100 * ms, token}, chunk{500 * ms, token}).with(func(x *exchange) { x.End = "broken" }), "prefill=~100 decode=400 truncated"},
		"a stream ends silently":              {captured(t, "ollama", "v1-runner-dies-mid-stream"), "prefill=~502 decode=60 truncated"},
		"a stream ends with an error":         {captured(t, "ollama", "runner-dies-mid-stream"), "prefill=~513 decode=56 failed"},
		"an empty stream":                     {constructed(chat, sse, chunk{100 * ms, ""}), "truncated"},
		"a client removed the end mark":       {constructed("/completion", sse, chunk{100 * ms, `data: {"content":"a"}` + "\n\n"}, chunk{500 * ms, `data: {"content":""}` + "\n\n"}).with(func(x *exchange) { x.Request.Body = `{"response_fields":["content"]}` }), "prefill=~100 decode=400"},
		"an unknown format is no failure":     {constructed(chat, sse, chunk{100 * ms, "data: hello\n\n"}), ""},
		"a compressed reply is left unparsed": {constructed(chat, sse, chunk{100 * ms, token}).with(func(x *exchange) { x.Headers = append(x.Headers, [2]string{"Content-Encoding", "gzip"}) }), ""},
	} {
		t.Run(name, func(t *testing.T) {
			record := replay(t, tc.exchange, whole)
			assert.Equal(t, tc.want, outline(record))
			if len(record.Phases) == 0 {
				assert.NotEmpty(t, record.Note, "a request with no phases says why")
			}
		})
	}
}

func TestOnlyConstantsOfAReplyAreKept(t *testing.T) {
	x := constructed(chat, unary, chunk{ms, `{"choices":[{"finish_reason":"saw my secret","stop_reason":"secret"}],"error":{"type":"bad secret"}}`})
	assert.NotContains(t, describe(replay(t, x, whole)), "secret")
}
