//go:build e2e

package faults

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasetree/phasetree/e2e/internal/kube"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
)

// pod is a page server and the spans that it sends.
type pod struct {
	name    string
	server  *http.Server
	exports []workload.Encoded
}

func startPod(t *testing.T, cluster *kube.Cluster, n int) pod {
	t.Helper()
	engine := workload.Engines[n%len(workload.Engines)]
	page := testbed.Page(t, map[string]string{"vllm": "vllm", "tensorrt_llm": "tensorrt-llm", "sglang": "sglang-dp2", "triton": "triton-vllm", "tgi": "tgi"}[engine])
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprintf("127.1.%d.%d:0", n/250%250, n%250+1))
	require.NoError(t, err)
	p := pod{name: fmt.Sprint("pod-", n), server: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) })}}
	go func() { _ = p.server.Serve(listener) }() // Close ends it.
	t.Cleanup(func() { assert.NoError(t, p.server.Close()) })

	address := netip.MustParseAddrPort(listener.Addr().String())
	cluster.AddPod(t, metav1.ObjectMeta{Namespace: "soak", Name: p.name, Labels: map[string]string{"app": "engine"}}, address)
	batches := workload.Spec{Engine: engine, First: 1, Requests: 10, Tokens: 8}.Batches(64)
	for _, td := range batches {
		td.ResourceSpans().At(0).Resource().Attributes().PutStr(attr.PodIP, address.Addr().String())
	}
	p.exports = workload.Encode(batches...)
	return p
}

// SOAK=20m gives the long form. The quick one is too short for the caches to
// fill, so it checks the goroutines alone.
func TestSoak(t *testing.T) {
	const fleet, samples = 30, 20
	duration := lasting(t, "SOAK", 40*time.Second)
	cluster, profiles := kube.Start(t), testbed.FreeAddress(t)
	cluster.AddNamespace(t, "soak", nil)
	g := newGateway(t, "jaeger.yaml",
		"receivers::inference::kubernetes={namespaces: [soak], selector: app=engine}", "receivers::inference::collection_interval=2s",
		// Shortened, like the pods' lives, so that series come and go many times.
		"connectors::phase_metrics={interval: 5s, expiry: 1m}", "exporters::prometheus::metric_expiration=1m",
		"extensions::pprof::endpoint="+profiles, "service::extensions=[otlp_gate, file_storage, health_check, pprof]")
	g.backend.forgets = true
	g.backend.serve(t)
	g.start(t, "KUBECONFIG="+cluster.Kubeconfig, "KUBERNETES_SERVICE_HOST=")
	profile := func(path, pattern string) float64 {
		text, err := testbed.Get(t.Context(), "http://"+profiles+"/debug/pprof/"+path)
		require.NoError(t, err)
		value, err := strconv.ParseFloat(string(regexp.MustCompile(pattern).FindSubmatch(text)[1]), 64)
		require.NoError(t, err)
		return value
	}

	var pods []pod
	var heap, goroutines []float64
	var round uint64
	send, began := testbed.HTTPSender(t, g.http), time.Now()
	for n, tick := 0, time.Tick(time.Second); len(heap) < samples; n++ {
		if pods = append(pods, startPod(t, cluster, n)); len(pods) < fleet {
			continue
		}
		<-tick
		require.NoError(t, cluster.Core.Pods("soak").Delete(t.Context(), pods[0].name, metav1.DeleteOptions{}))
		require.NoError(t, pods[0].server.Close())
		pods = pods[1:]
		for _, p := range pods {
			round++
			for _, export := range p.exports {
				require.NoError(t, send(t.Context(), export.Round(round)))
			}
		}
		if n%15 == 0 {
			total(t.Context(), t, g.metrics, "up{") // Scraped, as Prometheus would.
		}
		if time.Since(began) > time.Duration(len(heap)+1)*duration/samples {
			heap = append(heap, profile("heap?gc=1&debug=1", `# HeapAlloc = (\d+)`)/(1<<20))
			goroutines = append(goroutines, profile("goroutine?debug=1", `total (\d+)`))
		}
	}
	t.Logf("%d requests\nlive heap, MiB: %.0f\ngoroutines: %.0f", 10*round, heap, goroutines)
	assert.InDelta(t, fleet, total(t.Context(), t, g.self, "otelcol_inference_targets"), 2)
	levelled := func(values []float64) {
		assert.Less(t, slices.Max(values[samples*3/4:]), 1.15*slices.Max(values[:samples/2]))
	}
	if levelled(goroutines); duration >= 15*time.Minute {
		levelled(heap)
	}
}
