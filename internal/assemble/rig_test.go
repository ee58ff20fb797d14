package assemble

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/attr"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/phase"
	"github.com/phasetree/phasetree/internal/testbed"
)

const wait = 10 * time.Second

// rig drives an assembler with a clock of its own, and keeps what comes out.
type rig struct {
	*Assembler
	tb  testing.TB
	now time.Time
	out []ptrace.Traces
}

func newRig(tb testing.TB, settings Settings) *rig {
	tb.Helper()
	return newLimitedRig(tb, settings, DefaultLimits)
}

func newLimitedRig(tb testing.TB, settings Settings, limits Limits) *rig {
	tb.Helper()
	settings.Wait = wait
	now := time.Unix(1_800_000_000, 0)
	return &rig{Assembler: New(settings, limits, now), tb: tb, now: now}
}

func clone(td ptrace.Traces) ptrace.Traces {
	out := ptrace.NewTraces()
	td.CopyTo(out)
	return out
}

// offer processes a batch in place.
func (r *rig) offer(td ptrace.Traces, accepted bool) ptrace.Traces {
	batch := r.NewBatch()
	batch.Add(td)
	batch.Done(accepted)
	if accepted {
		r.out = append(r.out, td)
	}
	return td
}

func (r *rig) send(batches ...ptrace.Traces) *rig {
	for _, td := range batches {
		r.offer(clone(td), true)
	}
	return r
}

func (r *rig) pass(d time.Duration) *rig {
	r.now = r.now.Add(d)
	r.Advance(r.now)
	require.NoError(r.tb, r.Deliver(func(td ptrace.Traces) error {
		r.out = append(r.out, td)
		return nil
	}))
	return r
}

// finish waits for the late phases and returns all spans.
func (r *rig) finish() []testbed.Span { return testbed.Spans(r.pass(wait).out...) }

func (r *rig) stats(name string) *Stats {
	all := r.Stats()
	return all[slices.IndexFunc(all, func(s *Stats) bool { return s.Engine == name })]
}

func isPhase(s testbed.Span) bool { return s.Attr(attr.Phase) != "" }

// phasesOf groups phase spans by their parent, each id once.
func phasesOf(spans []testbed.Span) map[engine.Key][]testbed.Span {
	byParent := map[engine.Key][]testbed.Span{}
	for _, s := range spans {
		key := engine.ParentKey(s.Span)
		if isPhase(s) && !slices.ContainsFunc(byParent[key], func(o testbed.Span) bool { return describe(o) == describe(s) }) {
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

// allPhases describes each distinct phase span, in order.
func allPhases(spans []testbed.Span) []string {
	var all []string
	for _, s := range spans {
		if isPhase(s) {
			all = append(all, describe(s))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// outline gives the phases among some spans as "queue 40ms", with ~ for an
// estimate and ! for an error.
func outline(spans []testbed.Span) string {
	var parts []string
	for _, s := range spans {
		if isPhase(s) {
			part := s.Attr(attr.Phase) + " "
			if s.Attr(attr.Timing) == "estimated" {
				part += "~"
			}
			part += length(s).Round(time.Millisecond).String()
			if engine.Failed(s.Span) {
				part += " !" + s.Attr(attr.ErrorType)
			}
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ", ")
}

func length(s testbed.Span) time.Duration { return engine.IntervalOf(s.Span).Duration() }

// batchOf makes an export of copies of some spans.
func batchOf(spans ...testbed.Span) ptrace.Traces {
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

func without(spans []testbed.Span, unwanted func(testbed.Span) bool) ptrace.Traces {
	return batchOf(slices.DeleteFunc(slices.Clone(spans), unwanted)...)
}

func named(spans []testbed.Span, name string) testbed.Span {
	return spans[slices.IndexFunc(spans, func(s testbed.Span) bool { return strings.HasPrefix(s.Name(), name) })]
}

func nanos(from pcommon.Timestamp, to uint64) time.Duration {
	return phase.Between(from, pcommon.Timestamp(to)).Abs()
}

// requireSound checks the promises that hold for any input.
func requireSound(tb testing.TB, spans []testbed.Span) {
	tb.Helper()
	byKey := map[engine.Key]testbed.Span{}
	for _, s := range spans {
		byKey[engine.KeyOf(s.Span)] = s
	}
	for key, phases := range phasesOf(spans) {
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
			require.InDelta(tb, float64(length(p))/float64(length(parent)), share.Double(), 1e-9)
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
