//go:build e2e

package chart

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasetree/phasetree/e2e/internal/kube"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// engine is a pod that serves a real vLLM's page and sends its spans.
type engine struct {
	name  string
	index byte
	ip    net.IP
}

// addEngine starts one whose page needs the token, unless that is empty.
func addEngine(t *testing.T, c *kube.Cluster, namespace, app string, index byte, token string) engine {
	t.Helper()
	e := engine{name: fmt.Sprintf("%s-%d", app, index), index: index, ip: net.IPv4(127, 0, 1, index+1)}
	page := []byte(testbed.Page(t, "vllm"))
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: e.ip})
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token != "" && r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		_, _ = w.Write(page)
	})}}
	server.Start()
	t.Cleanup(server.Close)
	meta := metav1.ObjectMeta{Namespace: namespace, Name: e.name, Labels: map[string]string{"app": app}}
	c.AddPod(t, meta, netip.MustParseAddrPort(listener.Addr().String()))
	return e
}

// spans are captured ones, in traces that no other engine or round has.
func (e engine) spans(t *testing.T, round byte) []ptrace.Traces {
	t.Helper()
	batches := testbed.Batches(t, "vllm/basic.otlp.jsonl")
	for _, span := range testbed.Spans(batches...) {
		id := span.TraceID()
		id[0], id[1] = e.index, round
		span.SetTraceID(id)
	}
	return batches
}

// client calls from the engine's own address.
func (e engine) client(config *tls.Config, token string) *http.Client {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: e.ip}}
	return &http.Client{Transport: bearer{token, &http.Transport{DialContext: dialer.DialContext, TLSClientConfig: config, DisableKeepAlives: true}}}
}

type bearer struct {
	token string
	next  http.RoundTripper
}

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	if b.token != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+b.token)
	}
	return b.next.RoundTrip(r)
}
