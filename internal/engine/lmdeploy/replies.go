package lmdeploy

import (
	"strings"
	"time"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/reply"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// minHeaderLead tells a header that was sent ahead of the first event from one
// that a gateway held back until then.
const minHeaderLead = 10 * time.Millisecond

// Its page has every request metric, so the proxy makes none.
var replies = engine.Replies{
	Endpoints: map[string]string{"/generate": reply.TextCompletion},
	Correct:   correct,
}

// correct narrows a stream's prefill at both ends.
func correct(x *reply.Exchange) {
	b := &x.Body
	if !b.Streamed || b.FirstOutput == 0 {
		return
	}
	// The first event waits for the first token, though a parser or a partial
	// character may leave it with no text. The Responses API announces itself sooner.
	if b.Generations == 1 && !strings.HasSuffix(x.Route, "/responses") {
		b.FirstOutput = b.Began
	}
	// The header follows templating, tokenizing and the fetching of images.
	if phase.Between(x.Answered, b.FirstOutput) > minHeaderLead {
		x.Ready = max(x.Ready, x.Answered)
	}
}
