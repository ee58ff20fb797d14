// Package spantest drives the assembler in tests, and checks what it promises
// for the spans of any engine.
package spantest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

// Wait is how long a request may wait for its other spans.
const Wait = 10 * time.Second

// Rig drives an assembler with a clock of its own, and keeps what comes out.
type Rig struct {
	*assemble.Assembler
	tb  testing.TB
	now time.Time
	// Out holds what has been accepted, late phases included.
	Out []ptrace.Traces
}

// New makes a rig with the default limits.
func New(tb testing.TB, settings assemble.Settings) *Rig {
	tb.Helper()
	return NewLimited(tb, settings, assemble.DefaultLimits)
}

// NewLimited makes a rig with the given limits.
func NewLimited(tb testing.TB, settings assemble.Settings, limits assemble.Limits) *Rig {
	tb.Helper()
	settings.Wait = Wait
	now := time.Unix(1_800_000_000, 0)
	return &Rig{Assembler: assemble.New(settings, limits, now), tb: tb, now: now}
}

// Clone copies a batch.
func Clone(td ptrace.Traces) ptrace.Traces {
	out := ptrace.NewTraces()
	td.CopyTo(out)
	return out
}

// Offer processes a batch in place.
func (r *Rig) Offer(td ptrace.Traces, accepted bool) ptrace.Traces {
	batch := r.NewBatch()
	batch.Add(td)
	batch.Done(accepted)
	if accepted {
		r.Out = append(r.Out, td)
	}
	return td
}

// Send offers a copy of each batch, and accepts it.
func (r *Rig) Send(batches ...ptrace.Traces) *Rig {
	for _, td := range batches {
		r.Offer(Clone(td), true)
	}
	return r
}

// Pass moves the clock on, and takes the late phases.
func (r *Rig) Pass(d time.Duration) *Rig {
	r.now = r.now.Add(d)
	r.Advance(r.now)
	require.NoError(r.tb, r.Deliver(func(td ptrace.Traces) error {
		r.Out = append(r.Out, td)
		return nil
	}))
	return r
}

// Finish waits for the late phases and returns all spans.
func (r *Rig) Finish() []testbed.Span { return testbed.Spans(r.Pass(Wait).Out...) }

// StatsOf gives one engine's counts.
func (r *Rig) StatsOf(name string) *assemble.Stats {
	all := r.Stats()
	return all[slices.IndexFunc(all, func(s *assemble.Stats) bool { return s.Engine == name })]
}

// IsPhase reports whether a span is a phase.
func IsPhase(s testbed.Span) bool { return s.Attr(attr.Phase) != "" }

// PhasesOf groups phase spans by their parent, each id once.
func PhasesOf(spans []testbed.Span) map[spanio.Key][]testbed.Span {
	byParent := map[spanio.Key][]testbed.Span{}
	for _, s := range spans {
		key := spanio.ParentKey(s.Span)
		if IsPhase(s) && !slices.ContainsFunc(byParent[key], func(o testbed.Span) bool { return describe(o) == describe(s) }) {
			byParent[key] = append(byParent[key], s)
		}
	}
	return byParent
}

// describe holds all that a phase span says.
func describe(s testbed.Span) string {
	return fmt.Sprint(s.TraceID(), s.SpanID(), s.ParentSpanID(), s.Name(), uint64(s.StartTimestamp()), uint64(s.EndTimestamp()),
		s.Attributes().AsRaw(), s.Status().Code(), s.Events().Len(), s.Resource.Resource().Attributes().AsRaw())
}

// AllPhases describes each distinct phase span, in order.
func AllPhases(spans []testbed.Span) []string {
	var all []string
	for _, s := range spans {
		if IsPhase(s) {
			all = append(all, describe(s))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Outline gives the phases among some spans as "queue 40ms", with ~ for an
// estimate and ! for an error.
func Outline(spans []testbed.Span) string {
	var parts []string
	for _, s := range spans {
		if IsPhase(s) {
			part := s.Attr(attr.Phase) + " "
			if s.Attr(attr.Timing) == "estimated" {
				part += "~"
			}
			part += Length(s).Round(time.Millisecond).String()
			if spanio.Failed(s.Span) {
				part += " !" + s.Attr(attr.ErrorType)
			}
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ", ")
}

// Length is a span's duration.
func Length(s testbed.Span) time.Duration { return spanio.IntervalOf(s.Span).Duration() }

// BatchOf makes an export of copies of some spans.
func BatchOf(spans ...testbed.Span) ptrace.Traces {
	td := ptrace.NewTraces()
	for _, s := range spans {
		resource := td.ResourceSpans().AppendEmpty()
		s.Resource.Resource().CopyTo(resource.Resource())
		scope := resource.ScopeSpans().AppendEmpty()
		s.Scope.Scope().CopyTo(scope.Scope())
		s.CopyTo(scope.Spans().AppendEmpty())
	}
	return td
}

// Without makes an export of the spans that are wanted.
func Without(spans []testbed.Span, unwanted func(testbed.Span) bool) ptrace.Traces {
	return BatchOf(slices.DeleteFunc(slices.Clone(spans), unwanted)...)
}

// Named finds the first span whose name begins so.
func Named(spans []testbed.Span, name string) testbed.Span {
	return spans[slices.IndexFunc(spans, func(s testbed.Span) bool { return strings.HasPrefix(s.Name(), name) })]
}

// Nanos is the distance between two instants.
func Nanos(from pcommon.Timestamp, to uint64) time.Duration {
	return phase.Between(from, pcommon.Timestamp(to)).Abs()
}

// RequireSound checks the promises that hold for any input.
func RequireSound(tb testing.TB, spans []testbed.Span) {
	tb.Helper()
	byKey := map[spanio.Key]testbed.Span{}
	for _, s := range spans {
		byKey[spanio.KeyOf(s.Span)] = s
	}
	for key, phases := range PhasesOf(spans) {
		parent, ok := byKey[key]
		require.True(tb, ok, "phases with no request span")
		for i, p := range phases {
			require.Equal(tb, attr.Scope, p.Scope.Scope().Name())
			require.Equal(tb, ptrace.SpanKindInternal, p.Kind())
			require.Equal(tb, parent.Attr(attr.Engine), p.Attr(attr.Engine))
			require.Equal(tb, parent.Flags(), p.Flags())
			require.Equal(tb, parent.TraceState().AsRaw(), p.TraceState().AsRaw())
			require.Equal(tb, parent.Resource.Resource().Attributes().AsRaw(), p.Resource.Resource().Attributes().AsRaw())
			require.Empty(tb, p.Attr(attr.InputTokens))
			require.True(tb, parent.StartTimestamp() <= p.StartTimestamp() && p.StartTimestamp() < p.EndTimestamp() && p.EndTimestamp() <= parent.EndTimestamp(), describe(p))
			share, _ := p.Attributes().Get(attr.Share)
			require.InDelta(tb, float64(Length(p))/float64(Length(parent)), share.Double(), 1e-9)
			for _, earlier := range phases[:i] {
				require.NotEqual(tb, earlier.SpanID(), p.SpanID(), "one id for two phases")
			}
			// A queue phase may begin another sequence of a TGI request.
			if i > 0 && (p.Attr(attr.Engine) != "tgi" || p.Attr(attr.Phase) != "queue") {
				require.GreaterOrEqual(tb, phase.Between(phases[i-1].EndTimestamp(), p.StartTimestamp()), time.Microsecond)
			}
		}
	}
}

// Whole is the outline of OneRequest.
const Whole = "queue 40ms, prefill 100ms, decode 180ms"

// OneRequest is a request of ten tokens.
func OneRequest(engine string) []testbed.Span {
	return testbed.Spans(workload.Spec{Engine: engine, First: 1, Requests: 1, Tokens: 10}.Batches(100)...)
}
