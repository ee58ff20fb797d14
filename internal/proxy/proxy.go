// Package proxy passes HTTP requests to one inference server, unchanged, and
// describes each generation or embedding call once it has ended.
package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"github.com/phasetree/phasetree/internal/base/outage"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/reply"
)

// ErrShutDown is the cause with which to cancel requests when the collector stops.
var ErrShutDown = errors.New("the collector is shutting down")

// Call is a finished generation or embedding call.
type Call struct {
	reply.Exchange
	// Caller is from the traceparent header; not valid if there was none.
	Caller trace.SpanContext
	// Headers are those of Settings.RecordHeaders that the request had.
	Headers []Header
	// Engine is the engine that the reply gave away; nil if it did not.
	Engine *engine.Engine
}

// Header is a request's header, with its name in lower case and its values joined.
type Header struct{ Name, Value string }

// maxHeader is the longest value that is recorded. A cut one would be a wrong one.
const maxHeader = 512

func recorded(names []string, from http.Header) (headers []Header) {
	for _, name := range names {
		if value := strings.Join(from.Values(name), ", "); value != "" && len(value) <= maxHeader {
			headers = append(headers, Header{strings.ToLower(name), strings.ToValidUTF8(value, "\uFFFD")})
		}
	}
	return headers
}

// The proxy answers this one path itself, so that the doctor can tell it from the engine behind it.
const (
	IdentityPath = "/.well-known/phasetree"
	Identity     = "inference_proxy\n"
)

// Settings configure a proxy.
type Settings struct {
	// Upstream has a scheme and a host, and no path.
	Upstream      *url.URL
	AllowedHosts  []string
	RecordHeaders []string
	Transport     http.RoundTripper
	Now           func() time.Time
	Logger        *zap.Logger
	// Finished takes each call, on the request's goroutine. It must not block.
	Finished func(*Call)
}

// Proxy is the HTTP handler.
type Proxy struct {
	settings Settings
	hosts    hosts
	forward  httputil.ReverseProxy
	underWay atomic.Int64
	down     *outage.Log
}

// New makes a proxy.
func New(settings Settings) *Proxy {
	p := &Proxy{settings: settings, hosts: newHosts(settings.AllowedHosts)}
	p.down = outage.NewLog(settings.Logger.With(zap.Stringer("upstream", settings.Upstream)),
		"The engine cannot be reached; requests get 502 until it is back", "The engine is back")
	p.forward = httputil.ReverseProxy{
		Rewrite:        p.rewrite,
		Transport:      settings.Transport,
		FlushInterval:  -1,
		ModifyResponse: p.replied,
		ErrorHandler:   p.unanswered,
		BufferPool:     new(buffers),
		// It would log each broken stream, and can quote a malformed reply.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	return p
}

// UnderWay is the number of generation and embedding calls that have not ended.
func (p *Proxy) UnderWay() int64 { return p.underWay.Load() }

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !p.hosts.allow(r) {
		http.Error(w, "phasetree: this Host is not allowed; add its name to the inference_proxy receiver's allowed_hosts", http.StatusForbidden)
		return
	}
	if r.URL.Path == IdentityPath {
		_, _ = io.WriteString(w, Identity) // The client may have left.
		return
	}
	// Keeps net/http from guessing a type where the engine gave none.
	w.Header()["Content-Type"] = nil
	// Otherwise net/http takes the rest of the upload for itself once the reply
	// starts. Only a writer that is no connection cannot do this.
	_ = http.NewResponseController(w).EnableFullDuplex()

	body := &upload{body: r.Body}
	body.ended.Store(r.ContentLength == 0)
	ctx := context.WithValue(r.Context(), uploadKey{}, body)
	if route, operation := endpoint(r); operation != "" {
		t := newTap(p.settings.Now, body)
		t.call.Route, t.call.Operation = route, operation
		t.call.Caller = trace.SpanContextFromContext(propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(r.Header)))
		t.call.Headers = recorded(p.settings.RecordHeaders, r.Header)
		t.call.Concurrent = p.underWay.Add(1) > 1
		// Deferred, because ReverseProxy panics to abort a broken stream.
		defer func() {
			p.underWay.Add(-1)
			p.settings.Finished(t.finish(ctx))
		}()
	}
	r = r.WithContext(ctx)
	r.Body = body
	p.forward.ServeHTTP(w, r)
}

func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	upstream := p.settings.Upstream
	r.SetURL(upstream)
	// ReverseProxy removes these, but without us the engine would see them.
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	for _, name := range [...]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
	// net/http answers this itself, and the engine would answer a second time.
	r.Out.Header.Del("Expect")
	// The engine judges Origin, in part by comparing it with Host. Host has just
	// changed, so an Origin that was equal to it must follow.
	if origin := r.In.Header.Get("Origin"); origin != "" && (origin == "http://"+r.In.Host || origin == "https://"+r.In.Host) {
		r.Out.Header.Set("Origin", upstream.Scheme+"://"+upstream.Host)
	}
}

func (p *Proxy) replied(response *http.Response) error {
	p.down.Note(nil)
	// A redirect to the engine's own address would lead the client around us.
	if to, err := url.Parse(response.Header.Get("Location")); err == nil && to.Host == p.settings.Upstream.Host {
		response.Header.Set("Location", to.RequestURI())
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	body := uploadOf(response.Request)
	body.closeIfEarly(response.Header)
	if body.tap != nil {
		body.tap.listen(response)
	}
	return nil
}

// unanswered handles a request for which no reply came. The body is plain text,
// which both Ollama's and OpenAI's clients show as it is.
func (p *Proxy) unanswered(w http.ResponseWriter, r *http.Request, err error) {
	broke, what := reply.EngineLeft, "gave no valid reply; see its log"
	var network *net.OpError
	var certificate *tls.CertificateVerificationError
	switch {
	case r.Context().Err() != nil:
		// Nobody is left to answer, and a status would pass for the engine's.
		panic(http.ErrAbortHandler)
	case errors.As(err, &network) && network.Op == "dial", errors.As(err, &certificate):
		broke, what = reply.Unreachable, "is down or cannot be reached: "+err.Error()
		p.down.Note(err)
	}
	body := uploadOf(r)
	if body.tap != nil {
		body.tap.call.Break = broke
	}
	body.closeIfEarly(w.Header())
	http.Error(w, "phasetree: the engine at "+p.settings.Upstream.String()+" "+what, http.StatusBadGateway)
}

// buffers saves each request the allocation of a copy buffer.
type buffers struct{ pool sync.Pool }

type buffer = [32 << 10]byte

func (b *buffers) Get() []byte {
	if kept, ok := b.pool.Get().(*buffer); ok {
		return kept[:]
	}
	return new(buffer)[:]
}

func (b *buffers) Put(p []byte) { b.pool.Put((*buffer)(p)) }
