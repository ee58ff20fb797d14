package spanio

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/model/phase"
)

func randomRequest(random *rand.Rand) phase.Request {
	text := func() string { return strconv.Itoa(random.Int()) }
	count := func() phase.Count { return phase.CountOf(random.Int64N(1000)) }
	const start = pcommon.Timestamp(1_800_000_000 * time.Second)
	r := phase.Request{
		Interval: phase.Interval{Start: start, End: phase.After(start, time.Minute)},
		Server:   instance.ID{Namespace: text(), Name: text()},
		Worker:   text(), Engine: text(), ID: text(), ReplyID: text(), Model: text(), Role: phase.RoleDecode, Probe: true,
		InputTokens: count(), OutputTokens: count(), CachedTokens: count(),
		Partner:      phase.Link{Trace: pcommon.TraceID{5}, Span: pcommon.SpanID{6}},
		ToFirstToken: time.Duration(1 + random.Int64N(1e10)), PerToken: time.Duration(1 + random.Int64N(1e8)),
		Ending: phase.Aborted + phase.Ending(random.IntN(2)), Failure: text(), Note: text(),
	}
	for i, kind := range phase.InOrder {
		at := phase.Interval{Start: phase.After(start, time.Duration(i)*time.Second)}
		at.End = phase.After(at.Start, time.Second/2)
		r.AddPhase(phase.Phase{
			Interval: at, Kind: kind, Timing: phase.Timing(random.IntN(int(phase.NumTimings))),
			Sequence: uint8(random.IntN(3)), Unplaced: random.IntN(2) == 0,
		})
		if kind == phase.Decode {
			r.Retractions = []phase.Interval{{Start: at.Start, End: at.Start}, {Start: at.Start + 5, End: at.Start + 1005}}
		}
	}
	r.Last().Ending = r.Ending
	r.Causes = []phase.Cause{{
		Interval: r.Phases[1].Interval, Kind: phase.CauseKind(random.IntN(int(phase.NumCauses))), In: r.Phases[1].Kind,
		Timing: phase.Estimated, Lost: time.Duration(random.IntN(1e9)), Slots: 32,
		Culprit: phase.Culprit{TraceID: pcommon.TraceID{3}, SpanID: pcommon.SpanID{4}, InputTokens: 14_210, Cost: time.Second},
	}}
	return r
}

func TestARequestComesBackFromItsSpansWhole(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		want := randomRequest(random)
		// So that a new field cannot be left out unnoticed.
		for field, value := range reflect.ValueOf(want).Fields() {
			notOnSpans := slices.Contains([]string{"QueueMayHideFetch", "OneToken", "Duplicate", "Skips"}, field.Name)
			require.Equal(t, notOnSpans, value.IsZero(), field.Name)
		}

		td := ptrace.NewTraces()
		resource := td.ResourceSpans().AppendEmpty()
		resource.Resource().Attributes().PutStr(attr.Instance, want.Server.Name)
		resource.Resource().Attributes().PutStr(attr.Namespace, want.Server.Namespace)
		spans := NewScope(resource)
		span := spans.AppendEmpty()
		span.SetTraceID(pcommon.TraceID{1})
		span.SetSpanID(pcommon.SpanID{2})
		Complete(spans, span, &want)
		Causes(spans, ParentOf(span), &want)
		assert.Equal(t, spans.At(2).SpanID(), spans.At(spans.Len()-1).ParentSpanID(), "a cause is under its phase")
		spans.Sort(func(_, _ ptrace.Span) bool { return random.IntN(2) == 0 })

		var got []phase.Request
		gatherer := NewGatherer(10, func(r *Request) { got = append(got, r.Request) })
		gatherer.Add(td, time.Time{})
		gatherer.Add(td, time.Time{})
		gatherer.ReleaseWhole()
		assert.Equal(t, []phase.Request{want}, got)
	}
}
