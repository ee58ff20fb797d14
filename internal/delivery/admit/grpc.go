package admit

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
)

// GetGRPCServerOptions makes the gate the middleware of an OTLP/gRPC server.
// gRPC decodes before any interceptor runs, and a codec knows neither the
// method nor how to give a status, so ours leaves the decoding to the interceptor.
func (g *Gate) GetGRPCServerOptions(context.Context) ([]grpc.ServerOption, error) {
	c := deferringCodec{CodecV2: encoding.GetCodecV2("proto"), gate: g}
	// UnaryInterceptor runs before all chained ones, so none can leave bytes behind.
	return []grpc.ServerOption{grpc.ForceServerCodecV2(c), grpc.UnaryInterceptor(c.intercept)}, nil
}

type deferringCodec struct {
	encoding.CodecV2
	gate *Gate
}

func (c deferringCodec) Unmarshal(data mem.BufferSlice, message any) error {
	if data.Len() <= small {
		return c.CodecV2.Unmarshal(data, message)
	}
	c.gate.undecoded.Store(message, data.MaterializeToBuffer(mem.DefaultBufferPool()))
	return nil
}

func (c deferringCodec) intercept(ctx context.Context, message any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if stored, ok := c.gate.undecoded.LoadAndDelete(message); ok {
		t := ticket{gate: c.gate}
		defer t.release()
		if err := c.decode(&t, stored.(mem.Buffer), message, info.FullMethod); err != nil {
			c.gate.count(ctx, err)
			return nil, status.Error(codeOf(err), err.Error())
		}
	}
	return handler(ctx, message)
}

func (c deferringCodec) decode(t *ticket, buffer mem.Buffer, message any, method string) error {
	defer buffer.Free()
	s := traces
	if strings.HasSuffix(method, "MetricsService/Export") {
		s = metrics
	} else if strings.HasSuffix(method, "LogsService/Export") {
		s = logs
	}
	if err := t.admitProto(buffer.ReadOnlyData(), s); err != nil {
		return err
	}
	return c.CodecV2.Unmarshal(mem.BufferSlice{buffer}, message)
}
