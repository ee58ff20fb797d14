//go:build e2e

package engines

import (
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// pace scales the loads to an engine.
type pace struct {
	// second is about how many tokens it decodes in one, and huge a prompt that takes it a few.
	second, huge int
}

// pace measures an engine, after a first call, which is slow.
func (l *lab) pace(to api, longestPrompt int) pace {
	const tokens, prompt = 30, 150
	seconds := func(c call) float64 { return time.Since(l.send(to, c)[0].at).Seconds() }
	seconds(call{prompt: shortPrompt, output: 4})
	p := pace{
		second: int(tokens / seconds(call{prompt: shortPrompt, output: tokens})),
		huge:   int(3 * prompt / seconds(call{prompt: prompt, output: 1})),
	}
	p = pace{max(p.second, 12), min(p.huge, longestPrompt)}
	l.t.Logf("%+v", p)
	return p
}

// shortPrompt is that of a chat.
const shortPrompt = 4

// trace is all spans of one call.
type trace []testbed.Span

func (l *lab) trace(c *assert.CollectT, call sent) trace {
	if l.jaeger == nil {
		return slices.DeleteFunc(testbed.Spans(l.backend.Traces.AllTraces()...), func(s testbed.Span) bool { return s.TraceID().String() != call.traceID })
	}
	id, err := hex.DecodeString(call.traceID)
	require.NoError(c, err)
	td, err := l.jaeger.Trace(l.t.Context(), pcommon.TraceID(id))
	require.NoError(c, err)
	return testbed.Spans(td)
}

// causes lists the trace's causes as "phase/cause".
func (t trace) causes() (names []string) {
	for _, s := range t {
		if s.Attr(attr.Cause) != "" {
			names = append(names, s.Attr(attr.CausePhase)+"/"+s.Attr(attr.Cause))
		}
	}
	return names
}

// cause finds a cause, which must lie under a span of its phase.
func (t trace) cause(c *assert.CollectT, phase, name string) testbed.Span {
	require.Contains(c, t.causes(), phase+"/"+name)
	cause := t[slices.IndexFunc(t, func(s testbed.Span) bool { return s.Attr(attr.Cause) == name && s.Attr(attr.CausePhase) == phase })]
	parent := t.span(c, cause.ParentSpanID())
	assert.Equal(c, phase, parent.Attr(attr.Phase))
	assert.True(c, parent.StartTimestamp() <= cause.StartTimestamp() && cause.EndTimestamp() <= parent.EndTimestamp(), "the cause lies within its phase")
	return cause
}

func (t trace) span(c *assert.CollectT, id pcommon.SpanID) testbed.Span {
	i := slices.IndexFunc(t, func(s testbed.Span) bool { return s.SpanID() == id })
	require.GreaterOrEqual(c, i, 0, "the trace lacks span %s", id)
	return t[i]
}

// calm sends chats that overlap a little, and hinder nobody.
func (l *lab) calm(to api, p pace) []sent {
	return l.send(to, every(1200*time.Millisecond, 6, shortPrompt, p.second)...)
}

// blameless checks that calls have their phases and no cause. Causes leave in
// order, so it is called once a later call has got one.
func (l *lab) blameless(calls []sent) {
	l.t.Helper()
	testbed.Until(l.t, func(c *assert.CollectT) {
		for i, call := range calls {
			spans := l.trace(c, call)
			assert.True(c, slices.ContainsFunc(spans, func(s testbed.Span) bool { return s.Attr(attr.Phase) != "" }), "call %d has no phases", i)
			assert.Empty(c, spans.causes(), "call %d", i)
		}
	})
}

// hugePrompt sends one while two chats decode, and follows their causes' links to
// it. It returns a third chat, which came during its prefill.
func (l *lab) hugePrompt(to api, p pace) sent {
	l.t.Helper()
	calls := l.send(to,
		call{prompt: shortPrompt, output: 2 * p.second},
		call{after: 100 * time.Millisecond, prompt: shortPrompt, output: 2 * p.second},
		call{after: 500 * time.Millisecond, prompt: p.huge, output: 2},
		call{after: 900 * time.Millisecond, prompt: shortPrompt, output: p.second / 2})
	victims, huge, late := calls[:2], calls[2], calls[3]
	testbed.Until(l.t, func(c *assert.CollectT) {
		for _, victim := range victims {
			cause := l.trace(c, victim).cause(c, "decode", "other_prefills")
			require.Equal(c, 1, cause.Links().Len(), "links to a culprit")
			link := cause.Links().At(0)
			require.Equal(c, huge.traceID, link.TraceID().String())
			culprit := l.trace(c, huge).span(c, link.SpanID())
			assert.NotEmpty(c, culprit.Attr(attr.Engine), "the link leads to a request span")
			assert.Empty(c, culprit.Attr(attr.Phase))
			tokens, err := strconv.Atoi(cause.Attr(attr.CulpritInputTokens))
			require.NoError(c, err)
			assert.GreaterOrEqual(c, tokens, p.huge)
		}
	})
	return late
}

// burst sends many more chats than the server has slots. They differ in size, or a full KV cache would look the same.
func (l *lab) burst(to api, p pace, slots, chats int) {
	l.t.Helper()
	load := make([]call, chats)
	for i := range load {
		load[i] = call{after: time.Duration(i) * 40 * time.Millisecond, prompt: shortPrompt * (1 + i), output: p.second * (3 + i*3%5) / 4}
	}
	calls := l.send(to, load...)
	testbed.Until(l.t, func(c *assert.CollectT) {
		for _, call := range calls[2*slots:] {
			assert.Equal(c, strconv.Itoa(slots), l.trace(c, call).cause(c, "queue", "slots_full").Attr(attr.CauseSlots))
		}
		assert.NotContains(c, l.trace(c, calls[0]).causes(), "queue/slots_full")
	})
}

// incidents plays a calm stretch, a huge prompt and a burst on a server with four slots.
func (l *lab) incidents(to api, p pace, chats int) {
	l.t.Helper()
	calm := l.calm(to, p)
	late := l.hugePrompt(to, p)
	l.burst(to, p, 4, chats)
	l.blameless(calm)
	testbed.Until(l.t, func(c *assert.CollectT) {
		causes := strings.Join(l.trace(c, late).causes(), " ")
		assert.Contains(c, causes, "other_prefills")
		assert.NotContains(c, causes, "slots_full", "it had the fourth slot")
	})
}
