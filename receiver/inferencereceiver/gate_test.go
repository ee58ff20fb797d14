package inferencereceiver

import (
	"bytes"
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/grpc"

	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
)

func (r *rig) senders(t *testing.T) (overGRPC, overHTTP testbed.Sender) {
	t.Helper()
	return testbed.GRPCSender(t, r.grpc.Target(), grpc.UseCompressor("gzip")), testbed.HTTPSender(t, r.httpURL[len("http://"):])
}

func TestBombsAreRefusedForGoodAndLargeRealBatchesPass(t *testing.T) {
	r, sink := newRig(t), new(consumertest.TracesSink)
	require.NoError(t, r.start(t, sink, nil, nil))
	overGRPC, overHTTP := r.senders(t)

	asJSON := append([]byte(`{"resourceSpans":[{"scopeSpans":[{"spans":[`), bytes.Repeat([]byte("{},"), 2e6)...)
	for want, err := range map[string]error{
		"InvalidArgument desc = the request would take over 128 MiB": overGRPC(t.Context(), workload.EmptySpans(2e6)),
		"413 Request Entity Too Large":                               overHTTP(t.Context(), testbed.Gzip(t, workload.EmptySpans(2e6))),
		"send fewer spans":                                           overHTTP(t.Context(), testbed.Gzip(t, asJSON)),
		"longer than max_request_body_size":                          overHTTP(t.Context(), testbed.Gzip(t, make([]byte, 41<<20))),
		"not valid protobuf":                                         overHTTP(t.Context(), bytes.Repeat([]byte{0xff}, 1e6)),
	} {
		require.ErrorContains(t, err, want)
		assert.False(t, testbed.Retryable(err))
	}
	assert.ElementsMatch(t, []string{"reason=too_large", "reason=malformed"}, r.counted(t, "otelcol_inference_otlp_refusals"))

	triton := workload.Spec{Engine: "triton", Requests: 2, Tokens: 4000}.Batches(512)[0]
	asJSON, err := new(ptrace.JSONMarshaler).MarshalTraces(triton)
	require.NoError(t, err)
	body := workload.Encode(triton)[0].Round(1)
	require.NoError(t, overGRPC(t.Context(), body))
	require.NoError(t, overHTTP(t.Context(), body))
	require.NoError(t, overHTTP(t.Context(), testbed.Gzip(t, asJSON)))
	require.Equal(t, 3*6, sink.SpanCount())
	assert.Equal(t, 2+3*4000, testbed.Spans(sink.AllTraces()[0])[2].Events().Len())
}

func TestTooMuchAtOnceIsRefusedForNow(t *testing.T) {
	entered, leave := make(chan struct{}, 2), make(chan struct{})
	slow, err := consumer.NewTraces(func(context.Context, ptrace.Traces) error {
		entered <- struct{}{}
		<-leave
		return nil
	})
	require.NoError(t, err)
	r := newRig(t)
	require.NoError(t, r.start(t, slow, nil, nil))
	overGRPC, overHTTP := r.senders(t)

	heavy, first := workload.EmptySpans(450_000), make(chan error)
	go func() { first <- overHTTP(t.Context(), heavy) }()
	<-entered
	assert.True(t, testbed.Retryable(overGRPC(t.Context(), heavy)))
	assert.True(t, testbed.Retryable(overHTTP(t.Context(), heavy)))
	close(leave)
	require.NoError(t, <-first)
	assert.NoError(t, overGRPC(t.Context(), heavy))
}
