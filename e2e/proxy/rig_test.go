//go:build e2e

// Package proxy runs the collector in front of real llama.cpp and Ollama servers.
package proxy

import (
	"bufio"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// rig is the shipped config/proxy.yaml, with a backend beside the waterfall.
type rig struct {
	url, engine, metrics string
	backend              *testbed.Backend
	collector            *testbed.Process
}

// newRig starts the collector first; the caller starts an engine at rig.engine.
func newRig(t *testing.T) *rig {
	t.Helper()
	endpoint := testbed.FreeAddress(t)
	r := &rig{url: "http://" + endpoint, engine: testbed.FreeAddress(t), metrics: testbed.FreeAddress(t), backend: testbed.StartBackend(t)}
	extra := testbed.WriteFile(t, "extra.yaml", fmt.Sprintf(`
receivers:
  inference_proxy: {collection_interval: 200ms}
connectors:
  phase_metrics: {interval: 200ms}
exporters:
  otlp_http: {endpoint: "http://%s"}
service:
  telemetry: {metrics: {level: none}}
  pipelines:
    traces: {exporters: [waterfall, otlp_http]}
`, r.backend.HTTP))
	env := []string{"PHASETREE_UPSTREAM=http://" + r.engine, "PHASETREE_PROXY_ENDPOINT=" + endpoint, "PHASETREE_METRICS_ENDPOINT=" + r.metrics}
	r.collector = testbed.StartCollector(t, env, "--config", testbed.Path(t, "config", "proxy.yaml"), "--config", extra)
	_, err := testbed.Get(t.Context(), r.url)
	require.ErrorContains(t, err, "502 Bad Gateway")
	return r
}

// call is a request whose reply has begun.
type call struct {
	traceID string
	io.Closer
	*bufio.Reader
}

func (r *rig) begin(t *testing.T, path, body string) call {
	t.Helper()
	id := make([]byte, 16)
	rand.Read(id)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.url+path, strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("traceparent", fmt.Sprintf("00-%x-1111111111111111-01", id))
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // The call closes it.
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode)
	c := call{hex.EncodeToString(id), response.Body, bufio.NewReader(response.Body)}
	_, err = c.Peek(1)
	require.NoError(t, err)
	return c
}

// tree is a request span, and its phases by name.
type tree struct {
	testbed.Span
	phases map[string]testbed.Span
}

func (t tree) length(name string) time.Duration {
	span, ok := t.phases[name]
	if !ok {
		return 0
	}
	return phase.Between(span.StartTimestamp(), span.EndTimestamp())
}

// trees lists the requests that have been exported, in order.
func (r *rig) trees() []tree {
	var trees []tree
	for _, span := range testbed.Spans(r.backend.Traces.AllTraces()...) {
		if name := span.Attr(attr.Phase); name != "" {
			trees[len(trees)-1].phases[name] = span
		} else {
			trees = append(trees, tree{span, map[string]testbed.Span{}})
		}
	}
	return trees
}

// finish reads a reply to its end, and waits for its tree.
func (r *rig) finish(t *testing.T, c call) tree {
	t.Helper()
	_, err := io.Copy(io.Discard, c)
	require.NoError(t, err)
	return r.leave(t, c)
}

// leave hangs up, and waits for the call's tree.
func (r *rig) leave(t *testing.T, c call) (found tree) {
	t.Helper()
	require.NoError(t, c.Close())
	require.Eventually(t, func() bool {
		for _, found = range r.trees() {
			if found.TraceID().String() == c.traceID {
				return true
			}
		}
		return false
	}, testbed.Patience, 10*time.Millisecond)
	return found
}

// during returns the n trees that a client program causes.
func (r *rig) during(t *testing.T, n int, client func()) []tree {
	t.Helper()
	before := len(r.trees())
	client()
	require.Eventually(t, func() bool { return len(r.trees()) >= before+n }, testbed.Patience, 10*time.Millisecond)
	trees := r.trees()[before:]
	require.Len(t, trees, n)
	return trees
}
