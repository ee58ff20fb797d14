package testbed

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

// Stall connects, writes some bytes, and says no more until the test ends. The server may hang up.
func Stall(tb testing.TB, address, sent string) net.Conn {
	tb.Helper()
	conn, err := new(net.Dialer).DialContext(tb.Context(), "tcp", address)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = conn.Close() })
	_, _ = io.WriteString(conn, sent)
	return conn
}

// Framed is a gRPC message as it is on the wire.
func Framed(message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...) //nolint:gosec // A test's message is short.
}

// RawGRPC makes an Export call of traces with these bytes, on a connection of its
// own. Unless it is finished, it stays open until the context ends. It returns
// once the bytes are sent or refused, with a channel for "grpc-status grpc-message".
func RawGRPC(ctx context.Context, address string, sent []byte, finished bool) <-chan string {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	body, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	answer := make(chan string, 1)
	go func() {
		defer transport.CloseIdleConnections()
		defer body.Close()
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+"/opentelemetry.proto.collector.trace.v1.TraceService/Export", body)
		if err != nil {
			answer <- err.Error()
			return
		}
		request.Header.Set("Content-Type", "application/grpc")
		request.Close = true
		response, err := transport.RoundTrip(request)
		if err != nil {
			answer <- err.Error()
			return
		}
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body) // The status is in the headers or the trailers.
		status := func(key string) string { return response.Header.Get(key) + response.Trailer.Get(key) }
		answer <- status("Grpc-Status") + " " + status("Grpc-Message")
	}()
	_, _ = io.Copy(writer, bytes.NewReader(sent)) // The answer tells of a refusal.
	if finished {
		_ = writer.Close()
	}
	return answer
}
