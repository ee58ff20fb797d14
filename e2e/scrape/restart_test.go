//go:build e2e

package scrape

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

const tokensPerRequest = 8

// startEngine runs ENGINE_COMMAND, a shell command that must serve OpenAI's
// API and the engine's metrics on 127.0.0.1:$PORT. Without one, a stand-in
// shows vLLM's page with a count of tokens that moves.
func startEngine(t *testing.T, address string) (stop func()) {
	t.Helper()
	if command := os.Getenv("ENGINE_COMMAND"); command != "" {
		engine := testbed.Start(t, []string{"PORT=" + testbed.Port(address)}, "sh", "-c", "exec "+command)
		return func() { engine.Stop(syscall.SIGTERM) }
	}
	const series = `vllm:generation_tokens_total{engine="0",model_name="tiny-llama"} `
	before, after, _ := strings.Cut(testbed.Page(t, "vllm"), series)
	var tokens atomic.Int64
	mux := http.NewServeMux()
	mux.HandleFunc("/v1/completions", func(http.ResponseWriter, *http.Request) { tokens.Add(tokensPerRequest) })
	mux.HandleFunc("/metrics", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, before, series, tokens.Load(), after[strings.IndexByte(after, '\n'):])
	})
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	require.NoError(t, err)
	server := &http.Server{Handler: mux}
	go func() { _ = server.Serve(listener) }() // Close ends it
	stop = func() { assert.NoError(t, server.Close()) }
	t.Cleanup(stop)
	return stop
}

func generate(t *testing.T, address string, requests int) {
	t.Helper()
	for range requests {
		body := fmt.Sprintf(`{"prompt": "w3 w4", "max_tokens": %d, "ignore_eos": true}`, tokensPerRequest)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+address+"/v1/completions", strings.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Content-Type", "application/json")
		reply, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, reply.Body.Close())
		require.Equal(t, http.StatusOK, reply.StatusCode)
	}
}

// TestRateThroughARestart feeds one Prometheus through the prometheus exporter and another by remote write.
func TestRateThroughARestart(t *testing.T) {
	engine, exporter, twin := testbed.FreeAddress(t), testbed.FreeAddress(t), testbed.Page(t, "vllm")
	pulled := testbed.StartPrometheus(t, fmt.Sprintf(
		"scrape_configs: [{job_name: c, honor_labels: true, scrape_interval: 500ms, static_configs: [{targets: [%s]}]}]", exporter))
	pushed := testbed.StartPrometheus(t, "{}")
	collector := testbed.StartCollector(t, nil, config(t, "metrics: {receivers: [inference], exporters: [prometheus, prometheus_remote_write]}", `
receivers:
  inference:
    collection_interval: 500ms
    targets: [{endpoint: %s, name: engine}, {endpoint: %s, name: twin-a}, {endpoint: %s, name: twin-b}]
exporters:
  prometheus: {endpoint: %s}
  prometheus_remote_write: {endpoint: %s/api/v1/write}`,
		engine, servePage(t, "127.0.0.1", twin), servePage(t, "127.0.0.1", twin), exporter, pushed.URL))

	// both waits until an expression has one value, within a tolerance, in each Prometheus.
	both := func(want, tolerance float64, expr func() string) {
		t.Helper()
		testbed.Until(t, func(c *assert.CollectT) {
			for _, prometheus := range []testbed.Prometheus{pulled, pushed} {
				got, err := prometheus.Query(t.Context(), expr(), time.Now())
				require.NoError(c, err)
				require.Len(c, got, 1, expr())
				assert.InDelta(c, want, float64(got[0].Value), tolerance, expr())
			}
		})
	}
	await := func(want float64, expr string) {
		t.Helper()
		both(want, 0, func() string { return expr })
	}
	const (
		up     = `up{phasetree_instance="engine"}`
		tokens = `phasetree_tokens_output_total{phasetree_instance="engine",gen_ai_request_model!=""}`
	)
	await(0, up)
	await(2, `count({__name__=~"vllm.prompt_tokens_total",instance=~"twin-."})`)

	stop := startEngine(t, engine)
	await(1, up)
	await(0, tokens)
	began := time.Now()
	await(1, "count_over_time("+tokens+"[1h]) > bool 3")
	generate(t, engine, 5)
	await(5*tokensPerRequest, tokens)

	stop()
	await(0, up)
	await(1, `count({instance="engine",__name__!="target_info"})`)

	startEngine(t, engine)
	await(1, up)
	generate(t, engine, 3)
	await(3*tokensPerRequest, tokens)
	await(1, "resets("+tokens+"[1h])")
	// increase stretches the samples to the window's ends.
	both(8*tokensPerRequest, 3, func() string { return fmt.Sprintf("increase(%s[%dms])", tokens, time.Since(began).Milliseconds()) })
	assert.NotRegexp(t, `\terror\t`, collector.Log())
}
