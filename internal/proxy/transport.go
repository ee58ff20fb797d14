package proxy

import (
	"bytes"
	"fmt"
	"io"
	"log"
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
	engineCloses      atomic.Bool
}

// NewTransport makes a transport for one upstream.
func NewTransport() *Transport {
	filterLog()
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
	if t.engineCloses.Load() {
		via = t.singleUse
	}
	response, err := via.RoundTrip(r)
	if err == nil {
		// This is known before the reply ends and its connection is free again.
		if e := byServerHeader(response.Header, Engines); e != nil && e.Replies.ClosesConnections {
			t.engineCloses.Store(true)
		}
	}
	return response, err
}

// CloseIdleConnections closes the pooled connections.
func (t *Transport) CloseIdleConnections() { t.pooled.CloseIdleConnections() }

// filterLog keeps an engine's output from the standard logger. net/http quotes
// there whatever follows a complete reply, and offers no way to stop that.
func filterLog() {
	if _, done := log.Writer().(logFilter); !done {
		log.SetOutput(logFilter{log.Writer()})
	}
}

type logFilter struct{ next io.Writer }

func (f logFilter) Write(line []byte) (int, error) {
	at := bytes.Index(line, []byte("Unsolicited response received on idle HTTP channel"))
	if at < 0 {
		return f.next.Write(line)
	}
	_, err := fmt.Fprintf(f.next, "%sA server sent bytes after a complete reply; they were dropped\n", line[:at])
	return len(line), err
}
