package lmdeploy_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/engine/lmdeploy"
	rt "github.com/phasetree/phasetree/internal/testing/replytest"
)

func TestConstructedReplies(t *testing.T) { rt.MatchGolden(t, rt.Recorded(t, lmdeploy.Name)) }

func TestPrefillOfAStream(t *testing.T) {
	stream := func(headerMS int, first string) rt.Exchange {
		x := rt.New(lmdeploy.Name, rt.Chat, rt.SSE, rt.At(452, first), rt.At(502, rt.Token), rt.At(552, rt.Token+rt.Finish))
		x.HeadersAt = time.Duration(headerMS) * time.Millisecond
		return x
	}
	rt.Cases{
		"preprocessing is no prefill": stream(52, rt.Token).Is("prefill=~400 decode=100"),
		"a first token with no text":  stream(52, rt.Event(`{"choices":[{"delta":{"role":"assistant","content":""}}]}`)).Is("prefill=~400 decode=100"),
		"a header that was held back": stream(451, rt.Token).Is("prefill=~452 decode=100"),
	}.Run(t)
}

func TestTheProxyMakesNoMetrics(t *testing.T) {
	assert.Empty(t, rt.Metrics(t, rt.Recorded(t, lmdeploy.Name)...), "its page has them")
}
