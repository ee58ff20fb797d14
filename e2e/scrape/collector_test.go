//go:build e2e

// Package scrape runs the inference receiver against a real Prometheus, a real
// Kubernetes API server and the stock Prometheus receiver.
package scrape

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// config gives the flag for a configuration, to which it adds the service section.
func config(t *testing.T, pipelines, format string, args ...any) string {
	t.Helper()
	service := fmt.Sprintf("\nservice: {telemetry: {metrics: {level: none}}, pipelines: {%s}}\n", pipelines)
	return "--config=" + testbed.WriteFile(t, "config.yaml", fmt.Sprintf(format, args...)+service)
}

// servePage shows one page at every path, on a loopback address.
func servePage(t *testing.T, ip, page string) netip.AddrPort {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", ip+":0")
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		if strings.HasSuffix(page, "# EOF\n") {
			w.Header().Set("Content-Type", "application/openmetrics-text; version=1.0.0")
		}
		_, _ = io.WriteString(w, page)
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return netip.MustParseAddrPort(listener.Addr().String())
}
