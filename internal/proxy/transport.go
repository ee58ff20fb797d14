package proxy

import (
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// Transport neither changes nor times out an exchange, and ignores HTTP_PROXY.
//
// A POST that meets a closing connection cannot be retried, since its body is
// not kept. So connections are reused only where that cannot happen.
type Transport struct {
	pooled, singleUse *http.Transport
	hangsUp           atomic.Bool
}

// NewTransport makes a transport for one upstream.
func NewTransport() *Transport {
	pooled := &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 1024,
		// Servers such as uvicorn close an idle connection after 5 s.
		IdleConnTimeout: 4 * time.Second,
	}
	singleUse := pooled.Clone()
	singleUse.DisableKeepAlives = true
	return &Transport{pooled: pooled, singleUse: singleUse}
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	via := t.pooled
	if t.hangsUp.Load() {
		via = t.singleUse
	}
	response, err := via.RoundTrip(r)
	if err == nil {
		// This is known before the reply ends and its connection is free again.
		if e := byServerHeader(response.Header, Engines); e != nil && e.Replies.HangsUp {
			t.hangsUp.Store(true)
		}
	}
	return response, err
}

// CloseIdleConnections closes the pooled connections.
func (t *Transport) CloseIdleConnections() { t.pooled.CloseIdleConnections() }
