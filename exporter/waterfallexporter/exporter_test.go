package waterfallexporter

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

	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

func TestConfig(t *testing.T) {
	_, err := testbed.LoadConfig(t, NewFactory(), "waterfall")
	require.NoError(t, err)
	_, err = testbed.LoadConfig(t, NewFactory(), "waterfall/bad")
	require.ErrorContains(t, err, "'wait' is 0s")
	require.ErrorContains(t, err, "'max_per_second' is 0")
}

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

func started(t *testing.T, out io.Writer) *waterfallExporter {
	t.Helper()
	e := newExporter(createDefaultConfig().(*Config), out)
	require.NoError(t, e.start(t.Context(), nil))
	return e
}

func TestDrawsARequestOnceItsLatePhasesCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out, batches := new(screen), processed(t, "tgi", 1)
		e := started(t, out)
		require.NoError(t, e.consume(t.Context(), batches[0]))
		assert.Empty(t, out.after(10*time.Second))
		require.NoError(t, e.consume(t.Context(), batches[1]))
		drawn := out.after(0)
		assert.Contains(t, drawn, "├ decode")
		assert.NotContains(t, drawn, "\x1b")

		require.NoError(t, e.consume(t.Context(), batches[0]))
		assert.Contains(t, out.after(15*time.Second), "no phases")
		require.NoError(t, e.shutdown(t.Context()))
	})
}

func TestSkipsUnderLoadAndSaysHowMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := new(screen)
		e := started(t, out)
		require.NoError(t, e.consume(t.Context(), processed(t, "vllm", 1000)[0]))
		require.NoError(t, e.shutdown(t.Context()))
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
			require.NoError(t, e.consume(t.Context(), processed(t, "vllm", 200)[0]))
		}
		assert.Zero(t, time.Since(began))
		require.NoError(t, e.shutdown(t.Context()))
		assert.Equal(t, drainTimeout, time.Since(began))
	})
}
