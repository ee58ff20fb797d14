package testbed

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
)

// Verdict is a backend's answer. The zero value takes the request.
type Verdict struct {
	Code       codes.Code
	RetryAfter time.Duration
	// Rejected is for a partial success.
	Rejected int64
}

// Judge is a backend that answers as a test tells it to, and never says why.
type Judge func(ctx context.Context, td ptrace.Traces) Verdict

func (v Verdict) response() ptraceotlp.ExportResponse {
	response := ptraceotlp.NewExportResponse()
	response.PartialSuccess().SetRejectedSpans(v.Rejected)
	return response
}

type judgeServer struct {
	ptraceotlp.UnimplementedGRPCServer
	judge Judge
}

func (s *judgeServer) Export(ctx context.Context, request ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	v := s.judge(ctx, request.Traces())
	answer := status.New(v.Code, "no")
	if v.RetryAfter > 0 {
		answer, _ = answer.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(v.RetryAfter)}) // Only OK takes none.
	}
	return v.response(), answer.Err()
}

// ServeGRPC listens on an address until the test ends, and returns it as a URL.
func (j Judge) ServeGRPC(tb testing.TB, address string) string {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", address)
	require.NoError(tb, err)
	server := grpc.NewServer(grpc.MaxRecvMsgSize(64<<20), grpc.WaitForHandlers(true))
	ptraceotlp.RegisterGRPCServer(server, &judgeServer{judge: j})
	go func() { _ = server.Serve(listener) }() // Stop ends it.
	tb.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}

var httpStatus = map[codes.Code]int{
	codes.OK: 200, codes.InvalidArgument: 400, codes.Unauthenticated: 401, codes.PermissionDenied: 403, codes.Unimplemented: 404,
	codes.OutOfRange: 413, codes.ResourceExhausted: 429, codes.Internal: 500, codes.Unknown: 500, codes.Unavailable: 503,
}

// ListenHTTP serves OTLP/HTTP, uncompressed, until the test ends, and returns its URL.
func (j Judge) ListenHTTP(tb testing.TB) string {
	tb.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil { // The sender gave up.
			return
		}
		request, contentType := ptraceotlp.NewExportRequest(), r.Header.Get("Content-Type")
		unmarshal, marshal := request.UnmarshalProto, ptraceotlp.ExportResponse.MarshalProto
		if contentType == "application/json" {
			unmarshal, marshal = request.UnmarshalJSON, ptraceotlp.ExportResponse.MarshalJSON
		}
		assert.NoError(tb, unmarshal(body))
		assert.Equal(tb, "/v1/traces", r.URL.Path)
		v := j(r.Context(), request.Traces())
		if v.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int(v.RetryAfter.Seconds())))
		}
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(httpStatus[v.Code])
		answer, _ := marshal(v.response()) // It never fails.
		_, _ = w.Write(answer)
	}))
	tb.Cleanup(server.Close)
	return server.URL
}
