package assemble

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/testbed"
	"github.com/phasetree/phasetree/internal/workload"
)

var stateful = []string{"sglang", "triton", "tgi"}

func isRoot(s testbed.Span) bool { return s.ParentSpanID().IsEmpty() }

func TestLongGenerationCostsNoMoreStateAndLeavesNone(t *testing.T) {
	for _, name := range stateful {
		peak := func(tokens int) (entries int) {
			r := newRig(t, Settings{})
			for _, td := range (workload.Spec{Engine: name, Requests: 1, Tokens: tokens}).Batches(1) {
				r.offer(td, true)
				entries = max(entries, r.StateSize()+r.memory.Recent.Len())
			}
			decode := named(testbed.Spans(r.pass(wait).out[len(r.out)-1]), "decode_forward")
			assert.Equal(t, time.Duration(tokens-1)*workload.Step, length(decode), name)
			assert.Zero(t, r.StateSize(), name)
			return entries
		}
		assert.Equal(t, peak(10), peak(10_000), name)
	}
}

func TestUsualTrafficLeavesNoStateBehind(t *testing.T) {
	for _, capture := range captures(t, "sglang", "triton", "tgi") {
		r := newRig(t, Settings{}).send(testbed.Batches(t, capture)...).pass(wait)
		assert.Zero(t, r.StateSize(), capture)
		assert.Zero(t, newRig(t, Settings{}).send(r.out...).pass(wait).StateSize(), "second pass of %s", capture)
	}
}

func TestTwentyMinuteGenerationOutlastsFinishedRequests(t *testing.T) {
	for _, name := range stateful {
		spans := oneRequest(name)
		r := newLimitedRig(t, Settings{}, Limits{Working: 100, Recent: 20, Waiting: 100, Outbox: 100}).send(without(spans, isRoot))
		for minute := range 20 {
			r.send(workload.Spec{Engine: name, First: 10 + 10*minute, Requests: 10, Tokens: 3}.Batches(64)...).pass(time.Minute)
		}
		r.out = nil
		assert.Equal(t, whole, strings.ReplaceAll(outline(r.send(batchOf(spans[len(spans)-1])).finish()), "~", ""), name)
	}
}

func TestRequestsWhoseRootNeverComesAreForgottenAndCounted(t *testing.T) {
	for _, name := range stateful {
		r := newLimitedRig(t, Settings{}, Limits{Working: 50, Recent: 50, Waiting: 50, Outbox: 50})
		r.send(without(testbed.Spans(workload.Spec{Engine: name, Requests: 200, Tokens: 2}.Batches(512)...), isRoot))
		assert.Equal(t, 50, r.StateSize(), name)
		assert.GreaterOrEqual(t, r.stats(name).Evicted.Load(), int64(350), name)
		assert.Zero(t, r.pass(3*time.Hour).StateSize(), name)
		assert.EqualValues(t, 50, r.stats(name).Expired.Load(), name)
	}
}

func TestCountlessChildrenOfOneParentStayInBounds(t *testing.T) {
	for _, name := range stateful {
		r := newLimitedRig(t, Settings{}, Limits{Working: 50, Recent: 50, Waiting: 50, Outbox: 50})
		spans := testbed.Spans(workload.Spec{Engine: name, Requests: 500, Tokens: 2}.Batches(512)...)
		root := spans[len(spans)-1]
		for _, s := range spans {
			if s.SetTraceID(root.TraceID()); !isRoot(s) {
				s.SetParentSpanID(root.SpanID())
			}
		}
		r.send(without(spans, isRoot))
		assert.LessOrEqual(t, r.StateSize(), 50, name)
		requireSound(t, r.send(batchOf(root)).finish())
	}
}

func TestSpansThatFormACycleEnd(t *testing.T) {
	for _, name := range stateful {
		spans := oneRequest(name)
		root := spans[len(spans)-1]
		twin := testbed.Spans(batchOf(spans[len(spans)-2]))[0]
		twin.SetParentSpanID(twin.SpanID())
		twin.SetSpanID(root.SpanID())
		requireSound(t, newRig(t, Settings{}).send(batchOf(twin), batchOf(spans...)).finish())
	}
}

func TestLatePhasesWaitNoLongerThanNeeded(t *testing.T) {
	spans := oneRequest("sglang")
	r := newRig(t, Settings{}).send(batchOf(spans[len(spans)-1]), without(spans, isRoot))
	assert.Equal(t, whole, outline(testbed.Spans(r.pass(time.Second).out...)))

	r = newRig(t, Settings{}).send(batchOf(oneRequest("tgi")...))
	assert.Empty(t, outline(testbed.Spans(r.pass(wait-1).out...)))
	assert.Equal(t, whole, outline(testbed.Spans(r.pass(1).out...)))
}

func TestPhasesOfARefusedRequestSpanAreNotSentAlone(t *testing.T) {
	td := batchOf(oneRequest("tgi")...)
	r := newRig(t, Settings{})
	r.offer(clone(td), false)
	assert.Empty(t, r.finish())
	assert.Zero(t, r.stats("tgi").Requests.Load())
	assert.Equal(t, whole, outline(r.send(td).finish()))
}

func TestRequestSpanThatIsRefusedForAnHourKeepsItsPhases(t *testing.T) {
	for _, name := range stateful {
		spans := oneRequest(name)
		r := newRig(t, Settings{}).send(without(spans, isRoot))
		for range 60 {
			r.pass(time.Minute).offer(batchOf(spans[len(spans)-1]), false)
		}
		assert.Equal(t, whole, strings.ReplaceAll(outline(r.send(batchOf(spans[len(spans)-1])).finish()), "~", ""), name)
	}
}

func TestLatePhasesSurviveAPassingErrorButNotAPermanentOne(t *testing.T) {
	for refusal, want := range map[error]string{errors.New("busy"): whole, consumererror.NewPermanent(errors.New("bad")): ""} {
		r := newRig(t, Settings{}).send(batchOf(oneRequest("tgi")...))
		r.Flush()
		require.Error(t, r.Deliver(func(td ptrace.Traces) error {
			td.ResourceSpans().RemoveIf(func(ptrace.ResourceSpans) bool { return true })
			return refusal
		}))
		assert.Equal(t, want, outline(r.finish()))
		assert.Equal(t, want == "", r.stats("tgi").LateDropped.Load() == 1)
	}
}

func TestFullWaitingRoomHurriesTheOldestAndFullOutboxLosesIt(t *testing.T) {
	r := newLimitedRig(t, Settings{}, Limits{Working: 1000, Recent: 1000, Waiting: 10, Outbox: 15})
	r.send(workload.Spec{Engine: "tgi", Requests: 30, Tokens: 3}.Batches(512)...)
	assert.EqualValues(t, 20, r.stats("tgi").Hurried.Load())
	assert.EqualValues(t, 5, r.stats("tgi").LateDropped.Load())
	assert.Len(t, phasesOf(r.pass(0).finish()), 25)
}

func TestHugeResourcesTakeMoreOfTheWaitingRoom(t *testing.T) {
	r := newLimitedRig(t, Settings{}, Limits{Working: 1000, Recent: 1000, Waiting: 1000, Outbox: 1000})
	for n := range 50 {
		td := workload.Spec{Engine: "tgi", First: n, Requests: 1, Tokens: 3}.Batches(512)[0]
		td.ResourceSpans().At(0).Resource().Attributes().PutStr("bulk", strings.Repeat("x", 100_000))
		r.send(td)
	}
	assert.LessOrEqual(t, len(r.waiters), 6)
}

func TestReplayWithTheSameIDsAtAnotherTimeIsANewRequest(t *testing.T) {
	for _, name := range stateful {
		spans := oneRequest(name)
		r := newRig(t, Settings{}).send(batchOf(spans...))
		want := outline(r.finish())
		const later = pcommon.Timestamp(time.Minute)
		for _, s := range spans {
			s.SetStartTimestamp(s.StartTimestamp() + later)
			s.SetEndTimestamp(s.EndTimestamp() + later)
			for _, event := range s.Events().All() {
				event.SetTimestamp(event.Timestamp() + later)
			}
		}
		r.out = nil
		out := r.send(batchOf(spans...)).finish()
		requireSound(t, out)
		assert.Equal(t, want, outline(out), name)
	}
}
