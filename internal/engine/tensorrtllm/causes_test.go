package tensorrtllm_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

// served is a made-up request, with its instants in milliseconds. A step takes 10.
type served struct {
	came, scheduled, firstToken, lastToken int
	input, output                          int64
}

func (r served) export() ptrace.Traces {
	td := workload.Spec{Engine: "tensorrt_llm", First: r.came, Requests: 1, Tokens: 1}.Batches(1)[0]
	s := testbed.Spans(td)[0]
	s.Resource.Resource().Attributes().PutStr(attr.Instance, "chat")
	s.SetEndTimestamp(s.StartTimestamp() + pcommon.Timestamp(r.lastToken-r.came)*1e6)
	for key, at := range map[string]int{attr.LatencyQueue: r.scheduled, attr.LatencyTTFT: r.firstToken, attr.LatencyE2E: r.lastToken} {
		s.Attributes().PutDouble(key, float64(at-r.came)/1000)
	}
	s.Attributes().PutInt(attr.PromptTokens, r.input)
	s.Attributes().PutInt(attr.CompletionTokens, r.output)
	return td
}

// causesAfterCalm gives all causes, of some requests and of the calm ones before them.
func causesAfterCalm(t *testing.T, requests ...served) []testbed.Span {
	t.Helper()
	r := spantest.New(t, assemble.Settings{Causes: true})
	for at := 1; at < 10_000; at += 1000 {
		r.Send(served{at, at + 1, at + 11, at + 511, 100, 51}.export())
	}
	for _, request := range requests {
		r.Send(request.export())
	}
	return slices.DeleteFunc(r.Finish(), func(s testbed.Span) bool { return s.Attr(attr.Cause) == "" })
}

func TestAHugePromptIsNamedAsTheCulprit(t *testing.T) {
	culprit := served{20_200, 20_201, 21_211, 21_221, 20_000, 2}
	found := causesAfterCalm(t, served{20_000, 20_001, 20_011, 21_511, 100, 51}, culprit)
	require.Len(t, found, 1)
	assert.Equal(t, "decode/other_prefills", found[0].Attr(attr.CausePhase)+"/"+found[0].Name())
	require.Equal(t, 1, found[0].Links().Len())
	assert.Equal(t, testbed.Spans(culprit.export())[0].SpanID(), found[0].Links().At(0).SpanID())
}

func TestABurstWaitsForSlots(t *testing.T) {
	var burst []served
	free := make([]int, 4)
	for i := range 20 {
		slot, came, steps := slices.Index(free, slices.Min(free)), 20_000+20*i, 50+i*37%40
		scheduled := max(came+1, free[slot])
		free[slot] = scheduled + 10 + 10*steps
		burst = append(burst, served{came, scheduled, scheduled + 10, free[slot], int64(50 + i*53%150), int64(steps + 1)})
	}
	found := causesAfterCalm(t, burst...)
	assert.Len(t, found, 16)
	for _, s := range found {
		assert.Equal(t, "queue/slots_full of 4", s.Attr(attr.CausePhase)+"/"+s.Name()+" of "+s.Attr(attr.CauseSlots))
	}
}
