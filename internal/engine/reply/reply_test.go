package reply_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/model/phase"
	rt "github.com/phasetree/phasetree/internal/testing/replytest"
)

func stream(chunks ...rt.Chunk) rt.Exchange { return rt.New("", rt.Chat, rt.SSE, chunks...) }
func unary(body string) rt.Exchange         { return rt.New("", rt.Chat, rt.Unary, rt.At(100, body)) }

// endsWith is a stream whose second token comes with the given events.
func endsWith(events string) rt.Exchange {
	return stream(rt.At(100, rt.Token), rt.At(500, rt.Token+events))
}

const (
	split = "prefill=~100 decode=400"
	done  = "data: [DONE]\n\n"
)

func TestPhasesOfAStream(t *testing.T) {
	first, last := rt.At(100, rt.Token), rt.At(500, rt.Token+rt.Finish)
	rt.Cases{
		"a held-back tool call": stream(rt.At(900, rt.Event(`{"choices":[{"delta":{"tool_calls":[{}]}}]}`)+rt.Finish)).Is("inference=~900"),
		"reasoning is output":   stream(rt.At(100, rt.Event(`{"choices":[{"delta":{"reasoning_content":"a"}}]}`)), last).Is(split),
		"pings are not":         stream(rt.At(5, `: {"content":"a"}`+"\n\n"), first, last).Is(split),
		"CRLF, a BOM and data on two lines": stream(
			rt.At(100, "\ufeffdata:{\"choices\":[{\r\ndata: \"text\":\"a\"}]}\r\n\r\n"), rt.At(500, rt.Token+"data: [DONE]\r\n\r\n")).Is(split),
		"a broken event spoils no other":  stream(rt.At(5, rt.Event(`{"x":["`)), first, last).Is(split),
		"an unknown format is no failure": stream(rt.At(100, rt.Event("hello"))).Is(""),
		"a compressed reply is left unparsed": stream(first).With(func(x *rt.Exchange) {
			x.Headers = append(x.Headers, [2]string{"Content-Encoding", "gzip"})
		}).Is(""),
	}.Run(t)
}

func TestEndings(t *testing.T) {
	because := func(reason string) string { return rt.Event(`{"choices":[{"finish_reason":"`+reason+`"}]}`) + done }
	rt.Cases{
		"leaving after the end":      endsWith(rt.Finish).With(func(x *rt.Exchange) { x.End = "client_cancel" }).Is(split),
		"the connection breaks":      endsWith("").With(func(x *rt.Exchange) { x.End = "broken" }).Is(split + " truncated"),
		"an empty stream":            stream(rt.At(100, "")).Is("truncated"),
		"an empty unary reply":       unary("").Is("truncated"),
		"half a unary reply":         unary(`{"id":"a","choices":[{"message":`).Is("truncated"),
		"an abort":                   endsWith(because("abort")).Is(split + " aborted"),
		"an error":                   endsWith(because("error")).Is(split + " failed"),
		"output that did not parse":  endsWith(because("parse_error")).Is(split + " failed"),
		"an error at the top":        endsWith(rt.Event(`{"object":"error","message":"no"}`) + done).Is(split + " failed"),
		"an error field":             endsWith(`error: {"code":500}` + "\n\n" + done).Is(split + " failed"),
		"an event field is no error": endsWith("event: end\n" + rt.Finish).Is(split),
		"a cancelled response":       unary(`{"object":"response","status":"cancelled"}`).Is("aborted"),
		"a cancelled response event": endsWith(rt.Event(`{"type":"response.completed","response":{"status":"cancelled"}}`)).Is(split + " aborted"),
	}.Run(t)
	assert.Equal(t, phase.Aborted, endsWith(because("abort")).Record(t).Ending)
}

func TestAShortIDIsKept(t *testing.T) {
	assert.Equal(t, "cmpl-7", unary(`{"id":"cmpl-7"}`).Record(t).ID)
}

func TestOnlyConstantsOfAReplyAreKept(t *testing.T) {
	x := unary(`{"choices":[{"finish_reason":"saw my secret","stop_reason":"secret"}],"error":{"type":"bad secret"}}`)
	assert.NotContains(t, rt.Describe(x.Record(t)), "secret")
}
