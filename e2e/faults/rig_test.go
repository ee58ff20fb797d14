//go:build e2e

// Package faults drives the real collector, with a shipped config, through
// outages, restarts, overload and hostile input. It needs Linux.
package faults

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
)

// lasting is how long a fault lasts: what the variable says, or else its quick form.
func lasting(t *testing.T, variable string, quick time.Duration) time.Duration {
	t.Helper()
	if os.Getenv(variable) == "" {
		return quick
	}
	d, err := time.ParseDuration(os.Getenv(variable))
	require.NoError(t, err)
	return d
}

// backend counts the distinct spans that reach it.
type backend struct {
	address  string
	refusing atomic.Bool
	delay    atomic.Int64

	mu      sync.Mutex
	forgets bool // keeps nothing, for a test that counts nothing
	spans   map[spanio.Key]testbed.Span
	phases  int
}

func (b *backend) serve(t *testing.T) {
	t.Helper()
	next, err := consumer.NewTraces(b.consume)
	require.NoError(t, err)
	testbed.ServeOTLP(t, b.address, testbed.FreeAddress(t), next, consumertest.NewNop())
}

func (b *backend) consume(_ context.Context, td ptrace.Traces) error {
	time.Sleep(time.Duration(b.delay.Load()))
	if b.refusing.Load() {
		return errors.New("refusing")
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range testbed.Spans(td) {
		if _, known := b.spans[spanio.KeyOf(s.Span)]; !known && !b.forgets {
			b.spans[spanio.KeyOf(s.Span)] = s
			if s.Attr(attr.Phase) != "" {
				b.phases++
			}
		}
	}
	return nil
}

func (b *backend) counts() (engineSpans, phases int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.spans) - b.phases, b.phases
}

// gateway is the collector, with a shipped config on free ports, and its backend.
type gateway struct {
	*testbed.Process
	backend                   *backend
	grpc, http, metrics, self string
	env, args                 []string
}

// newGateway takes settings as key=value, and starts neither collector nor backend.
func newGateway(t *testing.T, config string, settings ...string) *gateway {
	t.Helper()
	g := &gateway{
		backend: &backend{address: testbed.FreeAddress(t), spans: map[spanio.Key]testbed.Span{}},
		grpc:    testbed.FreeAddress(t), http: testbed.FreeAddress(t), metrics: testbed.FreeAddress(t), self: testbed.FreeAddress(t),
	}
	g.env = []string{"JAEGER_ENDPOINT=http://" + g.backend.address, "PHASETREE_DATA=" + t.TempDir()}
	g.args = []string{"--config", testbed.Path(t, "config", config)}
	for _, setting := range append([]string{
		"receivers::inference::otlp::protocols::grpc::endpoint=" + g.grpc,
		"receivers::inference::otlp::protocols::http::endpoint=" + g.http,
		"receivers::inference::targets=[]",
		"connectors::phase_metrics::interval=500ms",
		"exporters::prometheus::endpoint=" + g.metrics,
		"extensions::health_check::endpoint=" + testbed.FreeAddress(t),
		"service::telemetry::metrics::readers=[{pull: {exporter: {prometheus: {host: 127.0.0.1, port: " + testbed.Port(g.self) + "}}}}]",
	}, settings...) {
		g.args = append(g.args, "--set", setting)
	}
	return g
}

func (g *gateway) start(t *testing.T, env ...string) *gateway {
	t.Helper()
	g.env = append(g.env, env...)
	g.Process = testbed.StartCollector(t, g.env, g.args...)
	return g
}

// total adds up the samples of a metrics page whose line begins with prefix and holds all of labels.
func total(ctx context.Context, t require.TestingT, address, prefix string, labels ...string) (sum float64) {
	page, err := testbed.Get(ctx, "http://"+address+"/metrics")
	require.NoError(t, err)
	for line := range strings.Lines(string(page)) {
		matches := strings.HasPrefix(line, prefix)
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			require.NoError(t, err)
			sum += value
		}
	}
	return sum
}

// traffic is engines that send, and retry as an OTLP exporter does.
type traffic struct {
	stopped                   atomic.Bool
	running                   sync.WaitGroup
	rounds                    atomic.Uint64
	requests, spans, refusals atomic.Int64 // requests and spans once acknowledged
}

// send starts senders of every engine, over both protocols. Each makes some requests, and then pauses.
func (g *gateway) send(t *testing.T, senders, requests int, pause time.Duration) *traffic {
	t.Helper()
	tr := new(traffic)
	for i := range senders {
		batches := workload.Spec{Engine: workload.Engines[i%len(workload.Engines)], First: 1, Requests: requests, Tokens: 4}.Batches(3 * requests)
		exports, send := workload.Encode(batches...), testbed.HTTPSender(t, g.http)
		if i%2 == 1 {
			send = testbed.GRPCSender(t, g.grpc)
		}
		tr.running.Go(func() {
			for !tr.stopped.Load() {
				round := tr.rounds.Add(1)
				for n, export := range exports {
					if !tr.deliver(t, send, export.Round(round)) {
						return
					}
					tr.spans.Add(int64(batches[n].SpanCount()))
				}
				tr.requests.Add(int64(requests))
				time.Sleep(pause)
			}
		})
	}
	t.Cleanup(tr.stop)
	return tr
}

func (tr *traffic) deliver(t *testing.T, send testbed.Sender, body []byte) bool {
	t.Helper()
	for err := send(t.Context(), body); err != nil; err = send(t.Context(), body) {
		if t.Context().Err() != nil || !assert.True(t, testbed.Retryable(err), "a refusal that is not retryable: %v", err) {
			return false
		}
		tr.refusals.Add(1)
		time.Sleep(50 * time.Millisecond)
	}
	return true
}

func (tr *traffic) stop() {
	tr.stopped.Store(true)
	tr.running.Wait()
}

// flow waits until some more requests have been acknowledged.
func (tr *traffic) flow(t *testing.T) {
	t.Helper()
	goal := tr.requests.Load() + 500
	testbed.Until(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, tr.requests.Load(), goal) })
}

// settle stops the traffic and waits for every acknowledged span, and if asked for every phase.
func (g *gateway) settle(t *testing.T, tr *traffic, wantPhases bool) {
	t.Helper()
	tr.stop()
	var spans, phases int
	testbed.Until(t, func(c *assert.CollectT) {
		spans, phases = g.backend.counts()
		assert.EqualValues(c, tr.spans.Load(), spans)
		if wantPhases {
			assert.EqualValues(c, 3*tr.requests.Load(), phases)
		}
	})
	t.Logf("engine spans: %d acknowledged, %d arrived; phases: %d of %d; %d refusals", tr.spans.Load(), spans, phases, 3*tr.requests.Load(), tr.refusals.Load())
}
