//go:build e2e

package faults

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
)

// unfinished is the head of a request whose body is longer than what will be sent.
func unfinished(line, headers string, sent int) string {
	return fmt.Sprintf("%s HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n%sContent-Length: %d\r\n\r\n", line, headers, sent+10)
}

func TestNoConnectionHoldsUpAStop(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			health := testbed.FreeAddress(t)
			g := newGateway(t, "jaeger.yaml", "extensions::health_check::endpoint="+health)
			g.backend.serve(t)
			g.start(t)
			time.Sleep(time.Second) // The collector says that it is ready before it listens for signals.
			testbed.RawGRPC(t.Context(), g.grpc, testbed.Framed(make([]byte, 100))[:50], false)
			for _, address := range []string{g.grpc, g.http, g.metrics, g.self, health} {
				for _, sent := range []string{
					"", "GET /met", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00",
					unfinished("POST /v1/traces", "", 0), unfinished("GET /metrics", "", 0), unfinished("POST /v1/traces", "Content-Encoding: gzip\r\n", 0),
				} {
					testbed.Stall(t, address, sent)
				}
			}
			require.NoError(t, testbed.HTTPSender(t, g.http)(t.Context(), workload.EmptySpans(1)))

			began := time.Now()
			if signal == syscall.SIGTERM {
				assert.Zero(t, g.Stop(signal))
			} else {
				require.NoError(t, g.Cmd.Process.Signal(signal))
				g.Await(t, "Everything is ready", 2)
				require.NoError(t, testbed.GRPCSender(t, g.grpc)(t.Context(), workload.EmptySpans(1)))
			}
			t.Logf("took %v", time.Since(began))
			assert.Less(t, time.Since(began), 15*time.Second)
		})
	}
}

// With Go's own GC settings, the collector stays under its memory limiter.
func TestStalledSendersStarveNobody(t *testing.T) {
	padding := bytes.Repeat([]byte(" "), 39<<20)
	zipped := testbed.Gzip(t, padding)
	overGRPC := func(size int) func(*testing.T, *gateway) {
		sent := testbed.Framed(padding[:size])[:size-5]
		return func(t *testing.T, g *gateway) {
			t.Helper()
			testbed.RawGRPC(t.Context(), g.grpc, sent, false)
		}
	}
	overHTTP := func(headers string, body []byte) func(*testing.T, *gateway) {
		sent := unfinished("POST /v1/traces", headers, len(body)) + string(body)
		return func(t *testing.T, g *gateway) {
			t.Helper()
			testbed.Stall(t, g.http, sent)
		}
	}
	for name, stalled := range map[string]struct {
		senders int
		stall   func(*testing.T, *gateway)
	}{
		"gRPC, 200 kB": {2000, overGRPC(200_000)},
		"gRPC, 4 MB":   {400, overGRPC(3_900_000)},
		"gRPC, 39 MiB": {48, overGRPC(39 << 20)},
		"HTTP, 1 MB":   {1200, overHTTP("", padding[:1e6])},
		"HTTP, 39 MiB": {48, overHTTP("", padding)},
		"HTTP, gzip":   {400, overHTTP("Content-Encoding: gzip\r\n", zipped[:len(zipped)-10])},
		"headers": {5000, func(t *testing.T, g *gateway) {
			t.Helper()
			testbed.Stall(t, g.grpc, "")
			testbed.Stall(t, g.http, "POST /v1/traces HTTP/1.1\r\nPadding: "+string(padding[:16_000]))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGateway(t, "jaeger.yaml")
			g.backend.serve(t)
			g.start(t, "GOGC=", "GOMEMLIMIT=")
			var senders sync.WaitGroup
			for range 16 {
				senders.Go(func() {
					for range stalled.senders / 16 {
						stalled.stall(t, g)
					}
				})
			}
			senders.Wait()
			export := workload.Encode(workload.Spec{Engine: "vllm", First: 1, Requests: 512, Tokens: 2}.Batches(512)[0])[0]
			require.NoError(t, testbed.HTTPSender(t, g.http)(t.Context(), export.Round(1)))
			require.NoError(t, testbed.GRPCSender(t, g.grpc)(t.Context(), export.Round(2)))
			g.staysUnder(t, 1024*0.8) // where the limiter begins to refuse
		})
	}
}

func TestCallsWithTwoMessagesLeakNothing(t *testing.T) {
	g := newGateway(t, "jaeger.yaml", noBackend).start(t, capped...)
	two := slices.Repeat(testbed.Framed(make([]byte, 4e6)), 2)
	for range 200 {
		require.Contains(t, <-testbed.RawGRPC(t.Context(), g.grpc, two, true), "exactly one")
	}
	g.staysUnder(t, 256)
}

func TestNestedValuesArriveOrAreRefused(t *testing.T) {
	g := newGateway(t, "jaeger.yaml")
	g.backend.serve(t)
	send := testbed.HTTPSender(t, g.start(t).http)
	maps := func(n int) []byte {
		return fmt.Appendf(nil, `{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"%032d","spanId":"%016d","attributes":[{"key":"k","value":%s{"intValue":1}%s}]}]}]}]}`,
			n, n, strings.Repeat(`{"kvlistValue":{"values":[{"key":"k","value":`, n), strings.Repeat("}]}}", n))
	}
	require.ErrorContains(t, send(t.Context(), maps(33)), "32 maps")
	require.NoError(t, send(t.Context(), maps(32)))
	tr := new(traffic)
	tr.spans.Add(1)
	g.settle(t, tr, false)
	assert.InDelta(t, 1, total(t.Context(), t, g.self, "otelcol_inference_otlp_refusals", "too_large"), 0)
}
