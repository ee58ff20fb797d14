package tgi_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

// held is a request of 51 tokens that comes at a millisecond, and stands still for a while at some time of its life.
func held(comes int, at, length time.Duration) ptrace.Traces {
	td := workload.Spec{Engine: "tgi", First: comes, Requests: 1, Tokens: 51}.Batches(1000)[0]
	spans := testbed.Spans(td)
	spans[0].Resource.Resource().Attributes().PutStr(attr.Instance, "chat")
	from := phase.After(spans[len(spans)-1].StartTimestamp(), at)
	move := func(t pcommon.Timestamp) pcommon.Timestamp {
		if t > from {
			return phase.After(t, length)
		}
		return t
	}
	for _, s := range spans {
		s.SetStartTimestamp(move(s.StartTimestamp()))
		s.SetEndTimestamp(move(s.EndTimestamp()))
	}
	return td
}

func TestAPrefillThatStallsADecodeIsNamedThoughItsLengthIsNotStated(t *testing.T) {
	causes := func(incident ...ptrace.Traces) []testbed.Span {
		r := spantest.New(t, assemble.Settings{Causes: true})
		for i := range 10 {
			r.Send(held(1+2000*i, 0, 0))
		}
		return slices.DeleteFunc(r.Send(incident...).Pass(spantest.Wait).Finish(), func(s testbed.Span) bool { return s.Attr(attr.Cause) == "" })
	}
	victim, culprit := held(30_000, 550*time.Millisecond, 2*time.Second), held(30_500, 50*time.Millisecond, 1900*time.Millisecond)
	found := causes(victim, culprit)
	require.Len(t, found, 1)
	assert.Equal(t, "decode/other_prefills", found[0].Attr(attr.CausePhase)+"/"+found[0].Name())
	assert.Empty(t, found[0].Attr(attr.CulpritInputTokens))
	require.Equal(t, 1, found[0].Links().Len())
	assert.Equal(t, testbed.Spans(culprit)[0].TraceID(), found[0].Links().At(0).TraceID())

	assert.Empty(t, causes(victim), "a stall with no prefill in it")
	assert.Empty(t, causes(culprit, held(30_501, 50*time.Millisecond, 1899*time.Millisecond)), "either of one batch may have the long prompt")
}
