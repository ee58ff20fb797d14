package assemble_test

import (
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

var stateful = []string{"sglang", "triton", "tgi"}

func isRoot(s testbed.Span) bool { return s.ParentSpanID().IsEmpty() }

func TestLongGenerationCostsNoMoreStateAndLeavesNone(t *testing.T) {
	for _, name := range stateful {
		peak := func(tokens int) (entries int) {
			r := spantest.New(t, assemble.Settings{})
			for _, td := range (workload.Spec{Engine: name, Requests: 1, Tokens: tokens}).Batches(1) {
				r.Offer(td, true)
				entries = max(entries, r.StateSize())
			}
			decode := spantest.Named(testbed.Spans(r.Pass(spantest.Wait).Out[len(r.Out)-1]), "decode_forward")
			assert.Equal(t, time.Duration(tokens-1)*workload.Step, spantest.Length(decode), name)
			assert.Zero(t, r.StateSize(), name)
			return entries
		}
		assert.Equal(t, peak(10), peak(10_000), name)
	}
}

func TestUsualTrafficLeavesNoStateBehind(t *testing.T) {
	for _, capture := range spantest.Captures(t, "sglang", "triton", "tgi") {
		r := spantest.New(t, assemble.Settings{}).Send(testbed.Batches(t, capture)...).Pass(spantest.Wait)
		assert.Zero(t, r.StateSize(), capture)
		assert.Zero(t, spantest.New(t, assemble.Settings{}).Send(r.Out...).Pass(spantest.Wait).StateSize(), "second pass of %s", capture)
	}
}

func TestTwentyMinuteGenerationOutlastsFinishedRequests(t *testing.T) {
	for _, name := range stateful {
		spans := spantest.OneRequest(name)
		r := spantest.NewLimited(t, assemble.Settings{}, assemble.Limits{Working: 100, Recent: 20, Waiting: 100}).Send(spantest.Without(spans, isRoot))
		for minute := range 20 {
			r.Send(workload.Spec{Engine: name, First: 10 + 10*minute, Requests: 10, Tokens: 3}.Batches(64)...).Pass(time.Minute)
		}
		r.Out = nil
		assert.Equal(t, spantest.Whole, strings.ReplaceAll(spantest.Outline(r.Send(spantest.BatchOf(spans[len(spans)-1])).Finish()), "~", ""), name)
	}
}

func TestRequestsWhoseRootNeverComesAreForgottenAndCounted(t *testing.T) {
	for _, name := range stateful {
		r := spantest.NewLimited(t, assemble.Settings{}, assemble.Limits{Working: 50, Recent: 50, Waiting: 50})
		r.Send(spantest.Without(testbed.Spans(workload.Spec{Engine: name, Requests: 200, Tokens: 2}.Batches(512)...), isRoot))
		held := r.Pass(0).StateSize()
		assert.InDelta(t, 45, held, 5, name)
		assert.GreaterOrEqual(t, r.StatsOf(name).Evicted.Load(), int64(350), name)
		assert.Zero(t, r.Pass(3*time.Hour).StateSize(), name)
		assert.EqualValues(t, held, r.StatsOf(name).Expired.Load(), name)
	}
}

func TestCountlessChildrenOfOneParentStayInBounds(t *testing.T) {
	for _, name := range stateful {
		r := spantest.NewLimited(t, assemble.Settings{}, assemble.Limits{Working: 50, Recent: 50, Waiting: 50})
		spans := testbed.Spans(workload.Spec{Engine: name, Requests: 500, Tokens: 2}.Batches(512)...)
		root := spans[len(spans)-1]
		for _, s := range spans {
			if s.SetTraceID(root.TraceID()); !isRoot(s) {
				s.SetParentSpanID(root.SpanID())
			}
		}
		r.Send(spantest.Without(spans, isRoot))
		assert.LessOrEqual(t, r.StateSize(), 50, name)
		spantest.RequireSound(t, r.Send(spantest.BatchOf(root)).Finish())
	}
}

func TestSpansThatFormACycleEnd(t *testing.T) {
	for _, name := range stateful {
		spans := spantest.OneRequest(name)
		root := spans[len(spans)-1]
		twin := testbed.Spans(spantest.BatchOf(spans[len(spans)-2]))[0]
		twin.SetParentSpanID(twin.SpanID())
		twin.SetSpanID(root.SpanID())
		spantest.RequireSound(t, spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(twin), spantest.BatchOf(spans...)).Finish())
	}
}

func TestLatePhasesWaitNoLongerThanNeeded(t *testing.T) {
	spans := spantest.OneRequest("sglang")
	r := spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(spans[len(spans)-1]), spantest.Without(spans, isRoot))
	assert.Equal(t, spantest.Whole, spantest.Outline(testbed.Spans(r.Pass(time.Second).Out...)))

	r = spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(spantest.OneRequest("tgi")...))
	assert.Empty(t, spantest.Outline(testbed.Spans(r.Pass(spantest.Wait-1).Out...)))
	assert.Equal(t, spantest.Whole, spantest.Outline(testbed.Spans(r.Pass(1).Out...)))
}

func TestPhasesOfARefusedRequestSpanAreNotSentAlone(t *testing.T) {
	td := spantest.BatchOf(spantest.OneRequest("tgi")...)
	r := spantest.New(t, assemble.Settings{})
	r.Offer(spantest.Clone(td), false)
	assert.Empty(t, r.Finish())
	assert.Zero(t, r.StatsOf("tgi").Requests.Load())
	assert.Equal(t, spantest.Whole, spantest.Outline(r.Send(td).Finish()))
}

func TestRequestSpanThatIsRefusedForAnHourKeepsItsPhases(t *testing.T) {
	for _, name := range stateful {
		spans := spantest.OneRequest(name)
		r := spantest.New(t, assemble.Settings{}).Send(spantest.Without(spans, isRoot))
		for range 60 {
			r.Pass(time.Minute).Offer(spantest.BatchOf(spans[len(spans)-1]), false)
		}
		assert.Equal(t, spantest.Whole, strings.ReplaceAll(spantest.Outline(r.Send(spantest.BatchOf(spans[len(spans)-1])).Finish()), "~", ""), name)
	}
}

func TestLatePhasesSurviveAPassingErrorButNotAPermanentOne(t *testing.T) {
	for refusal, want := range map[error]string{errors.New("busy"): spantest.Whole, consumererror.NewPermanent(errors.New("bad")): ""} {
		r := spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(spantest.OneRequest("tgi")...))
		r.Flush()
		require.Error(t, r.Deliver(func(td ptrace.Traces) error {
			td.ResourceSpans().RemoveIf(func(ptrace.ResourceSpans) bool { return true })
			return refusal
		}))
		assert.Equal(t, want, spantest.Outline(r.Finish()))
		assert.Equal(t, want == "", r.StatsOf("tgi").LateDropped.Load() == 1)
	}
}

func TestFullWaitingRoomCutsWaitsShortAndLosesNoPhases(t *testing.T) {
	r := spantest.NewLimited(t, assemble.Settings{}, assemble.Limits{Working: 1000, Recent: 1000, Waiting: 10})
	r.Send(workload.Spec{Engine: "tgi", Requests: 30, Tokens: 3}.Batches(512)...)
	assert.EqualValues(t, 20, r.StatsOf("tgi").WaitsCutShort.Load())
	assert.Len(t, spantest.PhasesOf(r.Finish()), 30)
	assert.Zero(t, r.StatsOf("tgi").LateDropped.Load())
}

func TestHugeResourcesTakeMoreOfTheWaitingRoom(t *testing.T) {
	r := spantest.NewLimited(t, assemble.Settings{}, assemble.Limits{Working: 1000, Recent: 1000, Waiting: 1000})
	for n := range 50 {
		td := workload.Spec{Engine: "tgi", First: n, Requests: 1, Tokens: 3}.Batches(512)[0]
		td.ResourceSpans().At(0).Resource().Attributes().PutStr("bulk", strings.Repeat("x", 100_000+n))
		r.Send(td)
	}
	assert.GreaterOrEqual(t, r.StatsOf("tgi").WaitsCutShort.Load(), int64(38))
}

func TestALargeResourceIsKeptAndSentOnceForAllItsRequests(t *testing.T) {
	r := spantest.New(t, assemble.Settings{})
	for _, td := range (workload.Spec{Engine: "tgi", Requests: 500, Tokens: 2}).Batches(512) {
		td.ResourceSpans().At(0).Resource().Attributes().PutStr("bulk", strings.Repeat("x", 2<<20))
		r.Offer(td, true)
	}
	r.Out = nil
	assert.Len(t, r.Finish(), 3*500)
	require.Len(t, r.Out, 1)
	assert.Equal(t, 1, r.Out[0].ResourceSpans().Len())
}

func TestMemoryIsLinearInTheResourcesOfABatch(t *testing.T) {
	allocated := func(requests int) float64 {
		td, r := spantest.BatchOf(testbed.Spans(workload.Spec{Engine: "sglang", Requests: requests, Tokens: 1}.Batches(1<<20)...)...), spantest.New(t, assemble.Settings{})
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		r.Offer(td, true)
		runtime.ReadMemStats(&after)
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	assert.Less(t, allocated(3000), 15*allocated(300))
}

func TestPhasesDoNotLeaveWhileTheirSpanAwaitsAnAnswer(t *testing.T) {
	for _, accepted := range []bool{true, false} {
		r := spantest.New(t, assemble.Settings{})
		batch := r.NewBatch()
		batch.Add(spantest.BatchOf(spantest.OneRequest("tgi")...))
		assert.Empty(t, r.Pass(time.Minute).Out)
		batch.Done(accepted)
		assert.Empty(t, r.Pass(spantest.Wait-1).Out, "the wait starts with the answer")
		assert.Equal(t, accepted, spantest.Outline(r.Finish()) == spantest.Whole)
	}
}

func TestReplayWithTheSameIDsAtAnotherTimeIsANewRequest(t *testing.T) {
	for _, name := range stateful {
		spans := spantest.OneRequest(name)
		r := spantest.New(t, assemble.Settings{}).Send(spantest.BatchOf(spans...))
		want := spantest.Outline(r.Finish())
		const later = pcommon.Timestamp(time.Minute)
		for _, s := range spans {
			s.SetStartTimestamp(s.StartTimestamp() + later)
			s.SetEndTimestamp(s.EndTimestamp() + later)
			for _, event := range s.Events().All() {
				event.SetTimestamp(event.Timestamp() + later)
			}
		}
		r.Out = nil
		out := r.Send(spantest.BatchOf(spans...)).Finish()
		spantest.RequireSound(t, out)
		assert.Equal(t, want, spantest.Outline(out), name)
	}
}
