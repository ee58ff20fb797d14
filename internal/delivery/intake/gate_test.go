package intake

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/stats"

	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
)

// spanOf is an export of one span, whose name has n bytes.
func spanOf(n int) []byte { return nest(bytes.Repeat([]byte("x"), n), 1, 2, 2, 5) }

// upload is an HTTP request that lacks the last bytes of its body.
func upload(headers string, sent int) string {
	return fmt.Sprintf("POST /v1/traces HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n%sContent-Length: %d\r\n\r\n%s", headers, sent+10, strings.Repeat(" ", sent))
}

func answerOn(conn io.Reader) string {
	answer, _ := io.ReadAll(conn) // A reset may follow it.
	return string(answer)
}

func TestBrokenGRPCCallsLeaveNothingBehind(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		t.Helper()
		sink, message := new(consumertest.TracesSink), testbed.Framed(spanOf(100_000))
		r := start(t, k, usual(), sink)
		for _, sent := range [][]byte{nil, message[:50_000], message} {
			ctx, cancel := context.WithCancel(t.Context())
			answer := testbed.RawGRPC(ctx, r.grpc, sent, false)
			r.awaitUploads(t, 1)
			cancel()
			<-answer
			r.awaitUploads(t, 0)
		}
		for _, sent := range [][]byte{nil, message[:50_000], slices.Concat(message, message)} {
			assert.Regexp(t, "^(3|13) ", <-testbed.RawGRPC(t.Context(), r.grpc, sent, true))
		}
		assert.Equal(t, "0 ", <-testbed.RawGRPC(t.Context(), r.grpc, message, true))
		r.settles(t, map[Reason]int{Incomplete: 3, Malformed: 3})
		assert.Equal(t, 1, sink.SpanCount())
	})
}

func TestTheCodecKeepsNoMessageOfACallThatEnded(t *testing.T) {
	g := &grpcGuard{gate: NewGate(usual(), func(context.Context, Reason) {})}
	ctx := context.WithValue(t.Context(), guardedCallKey{}, &guardedCall{cancel: func() {}})
	message, data := new(int), mem.BufferSlice{mem.SliceBuffer("x")}
	g.HandleRPC(ctx, new(stats.Begin))
	require.NoError(t, g.Unmarshal(data, message))
	g.HandleRPC(ctx, &stats.InPayload{Payload: message})
	assert.Nil(t, g.take(message))
	require.NoError(t, g.Unmarshal(data, message))
	g.HandleRPC(ctx, new(stats.End))
	assert.Nil(t, g.take(message))
}

func TestRefusalsNameTheirLimitAndAreCounted(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		t.Helper()
		sink := new(consumertest.TracesSink)
		r := start(t, k, usual(), sink, func(cfg *otlpreceiver.Config) {
			cfg.Protocols.GRPC.Get().MaxRecvMsgSizeMiB, cfg.Protocols.HTTP.Get().ServerConfig.MaxRequestBodySize = 2, 2<<20
		})
		overGRPC, zipped, overHTTP := testbed.GRPCSender(t, r.grpc), testbed.GRPCSender(t, r.grpc, grpc.UseCompressor("gzip")), testbed.HTTPSender(t, r.http)
		deep := fmt.Appendf(nil, spanWith, nested(strings.Repeat("m", 33), "{}"))
		deepProto, err := stored(traces, deep)
		require.NoError(t, err)
		long, grpcLimit := make([]byte, 2<<20+1), map[kind]string{own: grpcLimitSetting, stock: "larger than max"}[k]
		for _, refused := range []struct {
			err  error
			want string
		}{
			{overHTTP(t.Context(), deep), "32 maps or 49 arrays"},
			{overHTTP(t.Context(), deepProto), "32 maps or 49 arrays"},
			{overGRPC(t.Context(), deepProto), "32 maps or 49 arrays"},
			{zipped(t.Context(), workload.EmptySpans(1e6)), "over 128 MiB once decoded"},
			{overHTTP(t.Context(), testbed.Gzip(t, long)), httpLimitSetting},
			{overGRPC(t.Context(), long), grpcLimit},
			{zipped(t.Context(), long), grpcLimit},
			{overGRPC(t.Context(), []byte{0x0a, 0xff}), "not valid protobuf"},
			{overHTTP(t.Context(), []byte("{}{}")), "one document"},
		} {
			require.ErrorContains(t, refused.err, refused.want)
			assert.False(t, testbed.Retryable(refused.err))
		}
		require.NoError(t, overHTTP(t.Context(), fmt.Appendf(nil, spanWith, nested(strings.Repeat("m", 32), "{}"))))
		r.settles(t, map[Reason]int{TooLarge: 7, Malformed: 2})
		assert.Equal(t, 1, sink.SpanCount())
	})
}

func TestBothProtocolsTakeTheSameLength(t *testing.T) {
	t.Parallel()
	r, longest := start(t, own, usual(), consumertest.NewNop()), spanOf(maxBodyMiB<<20-20)
	require.Len(t, longest, maxBodyMiB<<20)
	require.NoError(t, testbed.GRPCSender(t, r.grpc)(t.Context(), longest))
	require.NoError(t, testbed.HTTPSender(t, r.http)(t.Context(), longest))
	// This sender reads only once it has written all.
	assert.Contains(t, answerOn(testbed.Stall(t, r.http, upload("", 41<<20)+"0123456789")), "413 Request Entity Too Large")
	r.settles(t, map[Reason]int{TooLarge: 1})
}

func TestTheBudgetFollowsTheMemoryLimit(t *testing.T) {
	for limit, want := range map[int][2]int{240: {80, 120}, 400: {128, 192}, 1024: {128, 192}, 16384: {128, 3072}} {
		b := NewBudget(limit, time.Hour)
		assert.Equal(t, want, [2]int{b.maxWeight >> 20, b.size >> 20})
	}
}

func TestUploadsHaveADeadline(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		t.Helper()
		r := start(t, k, NewBudget(1024, 300*time.Millisecond), consumertest.NewNop())
		assert.Contains(t, answerOn(testbed.Stall(t, r.http, upload("", 1))), "did not arrive within 300ms")
		assert.Regexp(t, "^(14|1) ", <-testbed.RawGRPC(t.Context(), r.grpc, []byte{0}, false))
		r.settles(t, map[Reason]int{Incomplete: 2})
		if k == own {
			assert.Contains(t, answerOn(testbed.Stall(t, r.http, upload("Content-Encoding: gzip\r\n", 1))), "did not arrive")
			// Each of these returns only when the server hangs up.
			assert.Contains(t, answerOn(testbed.Stall(t, r.http, strings.Replace(upload("", 1), "traces", "other", 1))), "404")
			answerOn(testbed.Stall(t, r.http, "POST /v1/tra"))
			answerOn(testbed.Stall(t, r.grpc, ""))
		}
	})
}

func TestStalledUploadsYieldTheirMemory(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		t.Helper()
		r := start(t, k, NewBudget(32, time.Hour), consumertest.NewNop())
		for size := 3 << 20; size > 0; size = size * 2 / 3 {
			testbed.Stall(t, r.http, upload("", size))
			testbed.RawGRPC(t.Context(), r.grpc, testbed.Framed(spanOf(size))[:size], false)
			used, _ := r.state()
			require.LessOrEqual(t, used, r.budget.size)
		}
		// While their bytes are still being read they have not stalled, and a sender is told to retry.
		for _, send := range []testbed.Sender{testbed.HTTPSender(t, r.http), testbed.GRPCSender(t, r.grpc)} {
			testbed.Until(t, func(c *assert.CollectT) { assert.NoError(c, send(t.Context(), spanOf(3<<20))) })
		}
		assert.Positive(t, r.counted()[Incomplete])
	})
}

func TestTheLongestSilentConnectionMakesRoom(t *testing.T) {
	t.Parallel()
	budget := usual()
	budget.maxConnections = 2
	r := start(t, own, budget, consumertest.NewNop())
	for address, send := range map[string]testbed.Sender{r.grpc: testbed.GRPCSender(t, r.grpc), r.http: testbed.HTTPSender(t, r.http)} {
		first := testbed.Stall(t, address, "")
		for range 4 {
			testbed.Stall(t, address, "")
		}
		answerOn(first)
		testbed.Until(t, func(c *assert.CollectT) { assert.NoError(c, send(t.Context(), spanOf(1))) })
	}
}

func TestStoppingAnswersThePipelineAndCutsOffTheRest(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		t.Helper()
		entered, leave, answers := make(chan struct{}), make(chan struct{}), make(chan error)
		slow, err := consumer.NewTraces(func(ctx context.Context, _ ptrace.Traces) error {
			entered <- struct{}{}
			<-leave
			return ctx.Err()
		})
		require.NoError(t, err)
		r := start(t, k, usual(), slow)
		for _, send := range []testbed.Sender{testbed.GRPCSender(t, r.grpc), testbed.HTTPSender(t, r.http)} {
			go func() { answers <- send(t.Context(), spanOf(1)) }()
			<-entered
		}
		testbed.Stall(t, r.grpc, "")
		overHTTP, overGRPC := testbed.Stall(t, r.http, upload("", 1)), testbed.RawGRPC(t.Context(), r.grpc, []byte{0}, false)
		r.awaitUploads(t, 2)

		go r.stop()
		assert.Contains(t, answerOn(overHTTP), "the collector is stopping")
		assert.Regexp(t, "^(14|1) ", <-overGRPC)
		close(leave)
		require.NoError(t, <-answers)
		require.NoError(t, <-answers)
		r.stop()
		r.settles(t, map[Reason]int{Busy: 2})
	})
}

// BenchmarkExport includes the sender. The stock receiver with no gate is the baseline.
func BenchmarkExport(b *testing.B) {
	batch := func(requests int) ptrace.Traces {
		return workload.Spec{Engine: "vllm", Requests: requests, Tokens: 2}.Batches(requests)[0]
	}
	asJSON, err := new(ptrace.JSONMarshaler).MarshalTraces(workload.Spec{Engine: "triton", Requests: 20, Tokens: 50}.Batches(512)[0])
	require.NoError(b, err)
	few, many := workload.Encode(batch(10))[0].Round(1), workload.Encode(batch(512))[0].Round(1)
	for _, job := range []struct {
		name string
		body []byte
	}{{"grpc/10", few}, {"grpc/512", many}, {"http/10", few}, {"http/512", many}, {"http/json", asJSON}} {
		for _, k := range []kind{unguarded, stock, own} {
			b.Run(job.name+"/"+string(k), func(b *testing.B) {
				r := start(b, k, usual(), consumertest.NewNop())
				send := testbed.HTTPSender(b, r.http)
				if strings.HasPrefix(job.name, "grpc") {
					send = testbed.GRPCSender(b, r.grpc)
				}
				b.ReportAllocs()
				for b.Loop() {
					require.NoError(b, send(b.Context(), job.body))
				}
			})
		}
	}
}
