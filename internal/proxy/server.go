package proxy

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"
)

// Server serves a proxy, with no limit on the size or duration of an exchange.
type Server struct {
	http   http.Server
	cancel context.CancelCauseFunc
	// serving is held for reading by each handler, which http.Server.Close does not wait for.
	serving sync.RWMutex
	stopped chan struct{}
}

type connKey struct{}

// Serve starts to serve. failed hears if the listener breaks.
func Serve(listener net.Listener, p *Proxy, failed func(error)) *Server {
	base, cancel := context.WithCancelCause(context.Background())
	s := &Server{cancel: cancel, stopped: make(chan struct{})}
	s.http = http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.serving.RLock()
			defer s.serving.RUnlock()
			// http.Server.Close forgets a connection that was upgraded, as to a WebSocket.
			conn := r.Context().Value(connKey{}).(net.Conn)
			stop := context.AfterFunc(base, func() { _ = conn.Close() })
			defer stop()
			p.ServeHTTP(w, r)
		}),
		BaseContext: func(net.Listener) context.Context { return base },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
		ReadHeaderTimeout: time.Minute,
		// Longer than clients keep a connection, so that they close it first.
		IdleTimeout: 15 * time.Minute,
		ErrorLog:    zap.NewStdLog(p.settings.Logger),
	}
	go func() {
		defer close(s.stopped)
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			failed(err)
		}
	}()
	return s
}

// Shutdown takes no new request, lets running ones go on until ctx ends, and
// then cuts them off. When it returns, every call has been reported.
func (s *Server) Shutdown(ctx context.Context) {
	_ = s.http.Shutdown(ctx) // Running out of time is provided for.
	s.cancel(ErrShutDown)
	_ = s.http.Close() // The listener is closed already.
	s.serving.Lock()
	defer s.serving.Unlock()
	<-s.stopped
}
