//go:build e2e

package faults

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

const queue = "exporters::otlp_grpc/jaeger::sending_queue::"

// countedOnce checks the phase metrics against the requests that were acknowledged.
func (g *gateway) countedOnce(t *testing.T, tr *traffic) {
	t.Helper()
	testbed.Until(t, func(c *assert.CollectT) {
		assert.InDelta(c, tr.requests.Load(), total(t.Context(), c, g.metrics, "phasetree_requests_traced_total"), 0)
		assert.InDelta(c, 3*tr.requests.Load(), total(t.Context(), c, g.metrics, "phasetree_phase_duration_seconds_count"), 0)
	})
}

// OUTAGE=1m gives the long form.
func TestBackendOutage(t *testing.T) {
	for name, fail := range map[string]func(*testing.T, *backend) (mend func()){
		"down": func(t *testing.T, b *backend) func() {
			t.Helper()
			return func() { b.serve(t) }
		},
		"refusing": func(t *testing.T, b *backend) func() {
			t.Helper()
			b.refusing.Store(true)
			b.serve(t)
			return func() { b.refusing.Store(false) }
		},
		"slower than the timeout": func(t *testing.T, b *backend) func() {
			t.Helper()
			b.delay.Store(int64(6 * time.Second))
			b.serve(t)
			return func() { b.delay.Store(0) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGateway(t, "jaeger.yaml")
			mend := fail(t, g.backend)
			tr := g.start(t).send(t, 10, 5, 100*time.Millisecond)
			time.Sleep(lasting(t, "OUTAGE", 7*time.Second))
			mend()
			g.settle(t, tr, true)
			g.countedOnce(t, tr)
			assert.Zero(t, tr.refusals.Load())
		})
	}
}

func TestFullQueuePushesBackAndRetriesCountOnce(t *testing.T) {
	g := newGateway(t, "jaeger.yaml", queue+"queue_size=1000000")
	g.backend.refusing.Store(true)
	g.backend.serve(t)
	tr := g.start(t).send(t, 10, 5, 20*time.Millisecond)
	testbed.Until(t, func(c *assert.CollectT) { assert.Greater(c, tr.refusals.Load(), int64(2000)) })
	g.backend.refusing.Store(false)
	g.settle(t, tr, true)
	g.countedOnce(t, tr)
}

func TestAMissingRouteIsWaitedOut(t *testing.T) {
	g := newGateway(t, "jaeger.yaml")
	// An OTLP server with no traces pipeline answers Unimplemented.
	wrong := testbed.StartCollector(t, nil, "--config", `yaml:{receivers: {otlp: {protocols: {grpc: {endpoint: "`+g.backend.address+`"}}}}, exporters: {nop: {}},
		service: {telemetry: {metrics: {level: none}}, pipelines: {logs: {receivers: [otlp], exporters: [nop]}}}}`)
	tr := g.start(t).send(t, 1, 5, time.Second)
	g.Await(t, "Unimplemented", 1)
	wrong.Stop(syscall.SIGTERM)
	g.backend.serve(t)
	g.settle(t, tr, true)
}

// smallDisk is a file system that a test can fill.
type smallDisk string

func mountSmallDisk(t *testing.T) (smallDisk, error) {
	t.Helper()
	dir := t.TempDir()
	if out, err := exec.CommandContext(t.Context(), "mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", dir).CombinedOutput(); err != nil {
		return smallDisk(dir), fmt.Errorf("cannot mount a small disk, which needs root: %w: %s", err, out)
	}
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(dir, 0)) })
	return smallDisk(dir), nil
}

func (d smallDisk) fill(t *testing.T) (free func()) {
	t.Helper()
	path := filepath.Join(string(d), "other")
	require.ErrorIs(t, os.WriteFile(path, make([]byte, 49<<20), 0o600), syscall.ENOSPC)
	return func() { require.NoError(t, os.Remove(path)) }
}

func TestFullDisk(t *testing.T) {
	disk, err := mountSmallDisk(t)
	if err != nil {
		t.Skip(err)
	}
	g := newGateway(t, "jaeger.yaml")
	g.backend.refusing.Store(true)
	g.backend.serve(t)
	tr := g.start(t, "PHASETREE_DATA="+string(disk)).send(t, 2, 5, 20*time.Millisecond)
	tr.flow(t)
	free := disk.fill(t)
	g.Await(t, "no space left on device", 1)
	require.Zero(t, g.Stop(syscall.SIGTERM))
	g.start(t)
	g.Await(t, "no space left on device", 1)
	// The queue makes its own room, once the backend is back.
	g.backend.refusing.Store(false)
	tr.flow(t)
	free()
	tr.flow(t)
	g.settle(t, tr, false)
	testbed.Until(t, func(c *assert.CollectT) {
		segments, err := filepath.Glob(filepath.Join(string(disk), "exporter*"))
		require.NoError(c, err)
		assert.Empty(c, segments)
	})
}

func TestQueuesOfTheFirstRelease(t *testing.T) {
	for _, config := range []string{"jaeger.yaml", "tempo.yaml", "dynamo.yaml"} {
		g, dir, want := newGateway(t, config), t.TempDir(), 0
		for name, spans := range testbed.ReleasedQueues {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), testbed.ReleasedQueue(t, name), 0o600))
			want += spans
		}
		g.backend.serve(t)
		g.start(t, "PHASETREE_DATA="+dir, "TEMPO_ENDPOINT=http://"+g.backend.address)
		testbed.Until(t, func(c *assert.CollectT) {
			spans, phases := g.backend.counts()
			assert.Equal(c, want, spans+phases, config)
		})
	}
}

// A request whose spans lie on both sides of a restart loses its phases, never its spans.
func TestRestartsUnderLoad(t *testing.T) {
	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			g := newGateway(t, "jaeger.yaml")
			g.backend.serve(t)
			tr := g.start(t).send(t, 10, 5, 20*time.Millisecond)
			// The second time the backend is refusing, so all that was acknowledged is on disk only.
			for restart := 1; restart <= 2; restart++ {
				g.backend.refusing.Store(restart == 2)
				tr.flow(t)
				if signal == syscall.SIGHUP {
					require.NoError(t, g.Cmd.Process.Signal(signal))
					g.Await(t, "Everything is ready", 1+restart)
					continue
				}
				if code := g.Stop(signal); signal == syscall.SIGTERM {
					require.Zero(t, code)
				}
				g.start(t)
			}
			g.backend.refusing.Store(false)
			tr.flow(t)
			tr.stop()
			if signal != syscall.SIGKILL {
				// At most one round of each of the six senders of stateful engines is cut, twice.
				testbed.Until(t, func(c *assert.CollectT) {
					_, phases := g.backend.counts()
					assert.GreaterOrEqual(c, int64(phases), 3*(tr.requests.Load()-2*6*5))
				})
			}
			g.settle(t, tr, false)
		})
	}
}
