package inferenceproxyreceiver

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/receiver"
	"go.uber.org/zap"

	"github.com/phasetree/phasetree/internal/proxy"
	"github.com/phasetree/phasetree/internal/proxy/report"
)

// flushTimeout is how long the last spans and metrics get at shutdown. The
// Collector sets no deadline of its own.
const flushTimeout = 5 * time.Second

// proxyReceiver is started and shut down once for each of its pipelines.
type proxyReceiver struct {
	cfg       *Config
	logger    *zap.Logger
	transport *proxy.Transport
	proxy     *proxy.Proxy
	reporter  *reporter
	server    *proxy.Server
	forget    func()
	stopped   sync.Once
}

func newReceiver(settings receiver.Settings, cfg *Config, forget func()) (*proxyReceiver, error) {
	upstream, err := cfg.upstream()
	if err != nil {
		return nil, err
	}
	r := &proxyReceiver{cfg: cfg, logger: settings.Logger, transport: proxy.NewTransport(), forget: forget}
	r.reporter, err = newReporter(settings, cfg.instance(upstream), report.NewIdentifier(cfg.engine(), upstream, r.transport, r.logger))
	if err != nil {
		return nil, err
	}
	r.proxy = proxy.New(proxy.Settings{
		Upstream:     upstream,
		AllowedHosts: cfg.AllowedHosts,
		Transport:    r.transport,
		Now:          time.Now,
		Logger:       r.logger,
		Finished:     r.reporter.take,
	})
	return r, nil
}

func (r *proxyReceiver) Start(ctx context.Context, host component.Host) error {
	if r.server != nil {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", r.cfg.Endpoint)
	if err != nil {
		return fmt.Errorf("cannot listen on endpoint %q; if the engine has that port, move the engine first: %w", r.cfg.Endpoint, err)
	}
	r.reporter.start(r.cfg.CollectionInterval)
	r.server = proxy.Serve(listener, r.proxy, func(err error) {
		componentstatus.ReportStatus(host, componentstatus.NewFatalErrorEvent(err))
	})
	r.logger.Info("Proxying; point clients at the endpoint", zap.Stringer("endpoint", listener.Addr()), zap.String("upstream", r.cfg.Upstream))
	return nil
}

func (r *proxyReceiver) Shutdown(ctx context.Context) error {
	r.stopped.Do(func() {
		defer r.forget()
		defer r.reporter.telemetry.Shutdown()
		if r.server == nil {
			return
		}
		drain, cancel := context.WithTimeout(ctx, r.cfg.DrainTimeout)
		defer cancel()
		r.server.Shutdown(drain)

		flush, cancel := context.WithTimeout(ctx, flushTimeout)
		defer cancel()
		r.reporter.stop(flush)
		r.transport.CloseIdleConnections()
	})
	return nil
}
