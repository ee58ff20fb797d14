package testbed

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/encoding/gzip" // for UseCompressor
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
)

// Sender posts an encoded export of traces, whatever it holds. Its errors have a gRPC status.
type Sender func(ctx context.Context, body []byte) error

// Retryable reports whether an OTLP sender would try again after an error.
func Retryable(err error) bool { return status.Code(err) == codes.Unavailable }

// GRPCSender sends to an OTLP/gRPC address.
func GRPCSender(tb testing.TB, address string, options ...grpc.CallOption) Sender {
	tb.Helper()
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, conn.Close()) })
	options = append(options, grpc.ForceCodecV2(verbatim{}))
	return func(ctx context.Context, body []byte) error {
		return conn.Invoke(ctx, "/opentelemetry.proto.collector.trace.v1.TraceService/Export", body, nil, options...)
	}
}

type verbatim struct{}

func (verbatim) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(v.([]byte))}, nil
}
func (verbatim) Unmarshal(mem.BufferSlice, any) error { return nil }
func (verbatim) Name() string                         { return "proto" }

// HTTPSender sends to an OTLP/HTTP address. It knows JSON and gzip by their first bytes.
func HTTPSender(tb testing.TB, address string) Sender {
	tb.Helper()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}
	tb.Cleanup(client.CloseIdleConnections)
	return func(ctx context.Context, body []byte) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+"/v1/traces", bytes.NewReader(body))
		if err != nil {
			return err
		}
		start := body
		if bytes.HasPrefix(body, []byte{0x1f, 0x8b}) {
			request.Header.Set("Content-Encoding", "gzip")
			if unzipped, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
				start, _ = io.ReadAll(io.LimitReader(unzipped, 1)) // A bad stream is the server's to refuse.
			}
		}
		request.Header.Set("Content-Type", "application/x-protobuf")
		if bytes.HasPrefix(start, []byte("{")) {
			request.Header.Set("Content-Type", "application/json")
		}
		response, err := client.Do(request)
		if err != nil {
			return status.Error(codes.Unavailable, err.Error())
		}
		defer response.Body.Close()
		reply, _ := io.ReadAll(response.Body) // The status is the answer.
		switch text := fmt.Sprintf("%s: %q", response.Status, reply); response.StatusCode {
		case http.StatusOK:
			return nil
		case http.StatusTooManyRequests, http.StatusServiceUnavailable:
			return status.Error(codes.Unavailable, text)
		default:
			return status.Error(codes.InvalidArgument, text)
		}
	}
}

// Gzip compresses a body.
func Gzip(tb testing.TB, body []byte) []byte {
	tb.Helper()
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(body)
	require.NoError(tb, err)
	require.NoError(tb, w.Close())
	return out.Bytes()
}
