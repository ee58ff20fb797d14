//go:build e2e

package scrape

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/phasetree/phasetree/e2e/internal/kube"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// liveUps lists the up series that have not ended, as ID and role.
func liveUps(backend *testbed.Backend) []string {
	var live []string
	samples := testbed.Samples(backend.Metrics.AllMetrics()...)
	slices.SortStableFunc(samples, func(a, b testbed.Sample) int { return a.Time.AsTime().Compare(b.Time.AsTime()) })
	for _, s := range samples {
		if s.Metric.Name() == "up" {
			name := s.Resource[attr.ServiceInstanceID] + " " + s.Labels[attr.Role]
			if live = slices.DeleteFunc(live, func(n string) bool { return n == name }); !s.Stale {
				live = append(live, name)
			}
		}
	}
	return live
}

func TestPodsAreDiscoveredRelabelledAndDeleted(t *testing.T) {
	cluster, page := kube.Start(t), testbed.Page(t, "vllm")
	add := func(namespace, name, ip, app string) {
		meta := metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": app, "llm-d.ai/role": "prefill"}}
		cluster.AddPod(t, meta, servePage(t, ip, page))
	}
	for _, namespace := range []string{"a", "b", "unwatched"} {
		cluster.AddNamespace(t, namespace, nil)
	}
	add("a", "chat-0", "127.0.1.1", "vllm")
	add("a", "other", "127.0.1.2", "other")
	add("unwatched", "chat-0", "127.0.1.3", "vllm")

	var backends []*testbed.Backend
	var endpoints []string
	var replicas []*testbed.Process
	for index := range 2 {
		backend, endpoint := testbed.StartBackend(t), testbed.FreeAddress(t)
		backends, endpoints = append(backends, backend), append(endpoints, endpoint)
		const pipeline = "{receivers: [inference], exporters: [otlp_http]}"
		replicas = append(replicas, testbed.StartCollector(t, []string{"KUBECONFIG=" + cluster.Kubeconfig}, config(t, "traces: "+pipeline+", metrics: "+pipeline, `
receivers:
  inference:
    otlp: {protocols: {http: {endpoint: %s}}}
    collection_interval: 1s
    native_metrics: false
    kubernetes: {namespaces: [a, b], selector: app=vllm}
    shard: {index: %d, count: 2}
exporters: {otlp_http: {endpoint: "http://%s"}}`, endpoint, index, backend.HTTP)))
	}
	// scraped waits until each of these has exactly one replica, and no other has any.
	scraped := func(want ...string) {
		t.Helper()
		testbed.Until(t, func(c *assert.CollectT) {
			assert.ElementsMatch(c, want, append(liveUps(backends[0]), liveUps(backends[1])...))
		})
	}
	// joined sends each replica a span as a node's agent would.
	joined := func(ip string, want map[string]any) {
		t.Helper()
		for i, backend := range backends {
			testbed.Until(t, func(c *assert.CollectT) {
				require.NoError(c, testbed.Export(t.Context(), http.DefaultClient, "http://"+endpoints[i], testbed.VLLMRequest(attr.PodIP, ip)))
				spans := testbed.Spans(backend.Traces.AllTraces()...)
				require.NotEmpty(c, spans)
				assert.Subset(c, spans[len(spans)-1].Resource.Resource().Attributes().AsRaw(), want)
			})
		}
	}
	relabel := func(namespace, name, key, value string) {
		_, err := cluster.Core.Pods(namespace).Patch(t.Context(), name, types.MergePatchType,
			fmt.Appendf(nil, `{"metadata": {"labels": {%q: %q}}}`, key, value), metav1.PatchOptions{})
		require.NoError(t, err)
	}
	scraped("a.chat-0 prefill")

	add("b", "chat-0", "127.0.1.4", "vllm")
	relabel("a", "other", "app", "vllm")
	scraped("a.chat-0 prefill", "b.chat-0 prefill", "a.other prefill")
	joined("127.0.1.4", map[string]any{
		attr.Instance: "chat-0", attr.Model: "tiny-llama", attr.Role: "prefill", attr.ServiceName: "vllm", attr.Namespace: "b",
	})

	relabel("b", "chat-0", "llm-d.ai/role", "decode")
	relabel("a", "other", "app", "retired")
	scraped("a.chat-0 prefill", "b.chat-0 decode")
	joined("127.0.1.4", map[string]any{attr.Model: "tiny-llama", attr.Role: "decode"})

	require.NoError(t, cluster.Core.Pods("a").Delete(t.Context(), "chat-0", metav1.DeleteOptions{}))
	scraped("b.chat-0 decode")
	for _, replica := range replicas {
		assert.NotContains(t, replica.Log(), "Cannot")
	}
}
