package intake

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

const (
	// presumedMessage is what a gRPC message that cannot be watched counts as: the stock limit on its length.
	presumedMessage = 4 << 20
	// handshakeTimeout is short, because a stock gRPC server cannot stop during a handshake.
	handshakeTimeout = 3 * time.Second
)

// Middleware is a gate for servers that are not ours.
type Middleware struct {
	gate  *Gate
	paths map[string]*signal
	// stopping ends when the collector begins to stop.
	stopping context.Context
	stop     context.CancelFunc
}

// NewMiddleware weighs the HTTP requests to the paths. Others get only deadlines.
func NewMiddleware(gate *Gate, paths Paths) *Middleware {
	m := &Middleware{gate: gate, paths: map[string]*signal{paths.Traces: traces, paths.Metrics: metrics, paths.Logs: logs}}
	m.stopping, m.stop = context.WithCancel(context.Background())
	return m
}

// Stop ends uploads and unread answers soon, so that their servers can stop.
func (m *Middleware) Stop() {
	m.stop()
	time.AfterFunc(uploadGrace, m.gate.Close)
}

// Handler guards an HTTP server, after its authentication and decompression.
func (m *Middleware) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s, contentType := m.paths[r.URL.Path], mediaType(r)
		grace := pipelineGrace
		if s == nil {
			grace = 2 * uploadGrace
		}
		defer m.limitAnswerAtStop(w, grace)()
		if r.ContentLength == 0 {
			next.ServeHTTP(w, r)
			_ = http.NewResponseController(w).Flush() // Later, a stop could not limit it.
			return
		}
		c := m.gate.beginHTTP(w)
		defer c.end()
		why := c.readBody(r.Context(), r.Body, r.ContentLength, 0)
		if why == nil && s != nil && (contentType == jsonType || contentType == protoType) {
			why = c.admit(c.body, s, contentType == jsonType)
		}
		if why != nil {
			c.abort(why) // Else the server would wait for the rest of the body.
			c.refuseHTTP(w, r, why)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(c.body))
		next.ServeHTTP(w, r)
	})
}

// limitAnswerAtStop returns the function to call before the handler returns.
func (m *Middleware) limitAnswerAtStop(w http.ResponseWriter, grace time.Duration) func() {
	limited := make(chan struct{})
	cancel := context.AfterFunc(m.stopping, func() {
		defer close(limited)
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(grace)) // The connection may be closed.
	})
	return func() {
		if !cancel() {
			<-limited
		}
	}
}

// ServerOptions guard an OTLP/gRPC server.
func (m *Middleware) ServerOptions() []grpc.ServerOption {
	g := &grpcGuard{CodecV2: encoding.GetCodecV2("proto"), gate: m.gate}
	return append(windows(), grpc.ConnectionTimeout(handshakeTimeout),
		grpc.InTapHandle(g.tap), grpc.StatsHandler(g), grpc.ForceServerCodecV2(g), grpc.ChainUnaryInterceptor(g.intercept))
}

// grpcGuard leaves the decoding to its interceptor, since a codec knows neither
// the call nor how to give a status.
type grpcGuard struct {
	encoding.CodecV2
	gate *Gate
	// undecoded holds each message's bytes until InPayload, which gRPC reports next
	// without fail. A second message gets no such report, and goes at End.
	undecoded sync.Map
}

type guardedCall struct {
	*call
	signal  *signal
	cancel  context.CancelFunc
	message any
	data    mem.BufferSlice
	why     *refusal
	// intercepted is false if gRPC ended the call by itself.
	intercepted bool
}

type guardedCallKey struct{}

var signalsByMethod = map[string]*signal{traces.method(): traces, metrics.method(): metrics, logs.method(): logs}

// tap is the one place to give a call a context whose end stops its upload.
func (*grpcGuard) tap(ctx context.Context, info *tap.Info) (context.Context, error) {
	c := &guardedCall{signal: signalsByMethod[info.FullMethodName]}
	ctx, c.cancel = context.WithCancel(ctx)
	return context.WithValue(ctx, guardedCallKey{}, c), nil
}

func (g *grpcGuard) Unmarshal(data mem.BufferSlice, message any) error {
	data.Ref()
	g.undecoded.Store(message, data)
	return nil
}

func (g *grpcGuard) take(message any) mem.BufferSlice {
	stored, _ := g.undecoded.LoadAndDelete(message)
	data, _ := stored.(mem.BufferSlice)
	return data
}

func (g *grpcGuard) HandleRPC(ctx context.Context, event stats.RPCStats) {
	c, ok := ctx.Value(guardedCallKey{}).(*guardedCall)
	if !ok {
		return
	}
	switch event := event.(type) {
	case *stats.Begin:
		c.call = g.gate.begin(func(*refusal) { c.cancel() })
		if c.why = c.hold(presumedMessage); c.why != nil {
			c.cancel()
		}
	case *stats.InPayload:
		c.message, c.data = event.Payload, g.take(event.Payload)
	case *stats.End:
		g.take(c.message).Free()
		c.data.Free()
		if c.why == nil && !c.intercepted {
			c.why = c.explain(refusedByGRPC(event.Error))
		}
		if c.why != nil {
			c.refuse(ctx, c.why)
		}
		c.end()
	}
}

// refusedByGRPC is nil for a call that another interceptor turned away.
func refusedByGRPC(err error) *refusal {
	switch status.Code(err) {
	case codes.ResourceExhausted:
		return &refusal{reason: TooLarge}
	case codes.Internal:
		return errNotOne
	case codes.Canceled, codes.DeadlineExceeded:
		return errBrokenOff
	default:
		return nil
	}
}

func (g *grpcGuard) intercept(ctx context.Context, message any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	c := ctx.Value(guardedCallKey{}).(*guardedCall)
	c.intercepted = true
	if c.why == nil {
		c.why = g.decode(c)
	}
	if c.why != nil {
		return nil, c.why.status().Err()
	}
	return handler(ctx, message)
}

func (g *grpcGuard) decode(c *guardedCall) *refusal {
	if why := c.arrived(); why != nil {
		return why
	}
	if why := c.hold(c.data.Len()); why != nil {
		return why
	}
	whole := c.data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	if c.signal != nil {
		if why := c.admit(whole.ReadOnlyData(), c.signal, false); why != nil {
			return why
		}
	}
	if err := g.CodecV2.Unmarshal(mem.BufferSlice{whole}, c.message); err != nil {
		return undecodable(err)
	}
	return nil
}

func (*grpcGuard) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*grpcGuard) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*grpcGuard) HandleConn(context.Context, stats.ConnStats)                       {}
