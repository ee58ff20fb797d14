package waterfall

import (
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

// processed gives some requests' spans, and then any late phases.
func processed(t *testing.T, engine string, requests int) (batches []ptrace.Traces) {
	t.Helper()
	a := assemble.New(assemble.Settings{}, assemble.DefaultLimits, time.Now())
	batches = workload.Spec{Engine: engine, Requests: requests, Tokens: 10}.Batches(10_000)
	batch := a.NewBatch()
	batch.Add(batches[0])
	batch.Done(true)
	a.Flush()
	require.NoError(t, a.Deliver(func(td ptrace.Traces) error { batches = append(batches, td); return nil }))
	return batches
}

type screen struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

// after shows the screen once the test's fake clock has moved.
func (s *screen) after(d time.Duration) string {
	time.Sleep(d)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func started(t *testing.T, out io.Writer) *Printer {
	t.Helper()
	e := NewPrinter(out, 12*time.Second, 20)
	e.Start()
	return e
}

func TestDrawsARequestOnceItsLatePhasesCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out, batches := new(screen), processed(t, "tgi", 1)
		e := started(t, out)
		e.Add(batches[0])
		assert.Empty(t, out.after(10*time.Second))
		e.Add(batches[1])
		drawn := out.after(0)
		assert.Contains(t, drawn, "├ decode")
		assert.NotContains(t, drawn, "\x1b")

		e.Add(batches[0])
		assert.Contains(t, out.after(15*time.Second), "no phases")
		e.Stop(t.Context())
	})
}

func TestSkipsUnderLoadAndSaysHowMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := new(screen)
		e := started(t, out)
		e.Add(processed(t, "vllm", 1000)[0])
		e.Stop(t.Context())
		assert.Equal(t, 100, strings.Count(out.after(0), "llm_request"))
		assert.Contains(t, out.after(0), "900 requests skipped")
	})
}

func TestTerminalThatHasStoppedReadingHoldsUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		defer reader.Close()
		e, began := started(t, writer), time.Now()
		for range 5 {
			e.Add(processed(t, "vllm", 200)[0])
		}
		assert.Zero(t, time.Since(began))
		e.Stop(t.Context())
		assert.Equal(t, drainTimeout, time.Since(began))
	})
}

func TestLateCausesFollowTheirRequestOnce(t *testing.T) {
	collected := spantest.New(t, assemble.Settings{Causes: true}).Send(testbed.Batches(t, "vllm/causes/noisy.traces.jsonl.gz")...).Finish()
	isCause := func(s testbed.Span) bool { return s.Attr(attr.Cause) != "" }
	causes := spantest.Without(collected, func(s testbed.Span) bool { return !isCause(s) })
	synctest.Test(t, func(t *testing.T) {
		out := new(screen)
		e := NewPrinter(out, 12*time.Second, 100)
		e.Start()
		e.Add(spantest.Without(collected, isCause))
		drawn := out.after(0)
		assert.Equal(t, 224, strings.Count(drawn, "llm_request"), "no request waits for its causes")

		e.Add(causes)
		e.Add(causes)
		late := strings.TrimPrefix(out.after(0), drawn)
		assert.Equal(t, causes.SpanCount(), strings.Count(late, "stalled by"))
		assert.Regexp(t, `why cmpl-noisy.181-0 took 1.48 s on pub\n└ decode +~1\.\d+ s  stalled by .* by cmpl-noisy.186-0 \(12,924 tokens in\)\n`, late)
		e.Stop(t.Context())
	})
}

func TestLegsAreDrawnTogetherInEitherOrderAndAloneAfterTheWait(t *testing.T) {
	collected := spantest.New(t, assemble.Settings{}).Send(testbed.Batches(t, "sglang/pd-untraced-router.otlp.jsonl")...).Finish()
	of := func(role string) ptrace.Traces {
		return spantest.Without(collected, func(s testbed.Span) bool { return s.Attr(attr.Role) != role })
	}
	for _, roles := range [][]string{{"prefill", "decode"}, {"decode", "prefill"}, {"decode"}} {
		synctest.Test(t, func(t *testing.T) {
			out := new(screen)
			e := started(t, out)
			for _, role := range roles {
				assert.Empty(t, out.after(5*time.Second))
				e.Add(of(role))
			}
			drawn := out.after(15 * time.Second)
			assert.Equal(t, 2, strings.Count(drawn, "  sglang  "), roles)
			assert.Equal(t, 2*(len(roles)-1), strings.Count(drawn, "both legs"), roles)
			e.Stop(t.Context())
		})
	}
}
