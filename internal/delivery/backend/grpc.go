package backend

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configgrpc"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/phasetree/phasetree/internal/base/endpoint"
)

type grpcClient struct {
	settings exporter.Settings
	config   configgrpc.ClientConfig
	timeout  time.Duration
	secrets  endpoint.Secrets
	conn     *grpc.ClientConn
}

// NewGRPC returns a client of OTLP/gRPC. A timeout of zero is none.
func NewGRPC(set exporter.Settings, config configgrpc.ClientConfig, timeout time.Duration) Client {
	return &grpcClient{settings: set, config: config, timeout: timeout, secrets: endpoint.NewSecrets(config.Headers.Iter)}
}

func userAgent(build component.BuildInfo) string {
	return fmt.Sprintf("%s/%s (%s/%s)", build.Description, build.Version, runtime.GOOS, runtime.GOARCH)
}

func (c *grpcClient) Start(ctx context.Context, host component.Host) (err error) {
	reconnect := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 20 * time.Second}
	reconnect.Backoff.MaxDelay = 3 * time.Second // By default a backend that is back may go unseen for two minutes.
	c.conn, err = c.config.ToClientConn(ctx, host.GetExtensions(), c.settings.TelemetrySettings,
		configgrpc.WithGrpcDialOption(grpc.WithUserAgent(userAgent(c.settings.BuildInfo))),
		configgrpc.WithGrpcDialOption(grpc.WithConnectParams(reconnect)))
	return err
}

func (c *grpcClient) Shutdown(context.Context) error {
	if c.conn == nil {
		return nil
	}
	return c.conn.Close()
}

func (c *grpcClient) Send(ctx context.Context, request []byte) (Reply, error) {
	if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	// Protobuf passes unknown fields on as they are, so an empty message carries any bytes.
	var in, out emptypb.Empty
	in.ProtoReflect().SetUnknown(request)
	if err := c.conn.Invoke(ctx, "/opentelemetry.proto.collector.trace.v1.TraceService/Export", &in, &out); err != nil {
		return Reply{}, c.refusal(status.Convert(err))
	}
	response := ptraceotlp.NewExportResponse()
	_ = response.UnmarshalProto(out.ProtoReflect().GetUnknown()) // The status has said that the spans arrived.
	return replyOf(response, c.secrets), nil
}

func (c *grpcClient) refusal(s *status.Status) *Refusal {
	cause := Unavailable
	switch s.Code() {
	case codes.InvalidArgument:
		cause = Invalid
	case codes.ResourceExhausted:
		cause = Throttled
	case codes.Internal, codes.Unknown, codes.FailedPrecondition, codes.AlreadyExists:
		cause = Unclear
	}
	var retryAfter time.Duration
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			retryAfter = info.GetRetryDelay().AsDuration()
		}
	}
	return refuse(cause, retryAfter, s.Code().String()+": "+s.Message(), c.secrets)
}
