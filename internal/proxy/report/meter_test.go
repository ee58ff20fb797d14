package report_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	rt "github.com/phasetree/phasetree/internal/testing/replytest"
)

func TestANewModelOnEveryRequestIsCapped(t *testing.T) {
	const requests = 3000
	var all []rt.Exchange
	for i := range requests {
		all = append(all, rt.New("ollama", rt.Chat, rt.Unary, rt.At(1, fmt.Sprintf(`{"model":"m%d"}`, i))))
	}
	got := rt.Metrics(t, all...)
	assert.Len(t, got, 1002)
	assert.Equal(t, "2500", got["phasetree.requests.finished success"], "what finds no room is still counted")
}
