//go:build e2e

package chart

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/e2e/internal/kube"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

var upSeries = regexp.MustCompile(`(?m)^up\{.*phasetree_instance="([^"]+)".*\} 1$`)

// TestGateway installs two replicas and upgrades to three.
func TestGateway(t *testing.T) {
	c, jaeger := kube.Start(t), testbed.StartJaeger(t)
	c.AddNamespace(t, "llm", nil)
	c.AddNamespace(t, "elsewhere", nil)
	var engines []engine
	for i := range byte(12) {
		engines = append(engines, addEngine(t, c, "llm", "vllm", i, ""))
	}
	addEngine(t, c, "llm", "unselected", 20, "")
	addEngine(t, c, "elsewhere", "vllm", 21, "")

	for _, replicas := range []byte{2, 3} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) {
			r, said := c.Install(t, "llm", "phasetree", kube.Example(t, "minimal"),
				kube.Values(t, "{replicas: %d, traces: {endpoint: 'http://%s'}, metrics: {intervalSeconds: 1}}", replicas, jaeger.GRPC))
			require.Contains(t, said, fmt.Sprint("REVISION: ", replicas-1))
			pods := c.Run(t, r, kube.NewCredentials(t))
			awaitEachScrapedOnce(t, pods, engines)

			// As the Service's affinity would, but mostly not to the replica that scrapes it.
			requests := 0
			for i, e := range engines {
				spans := e.spans(t, replicas)
				requests += len(testbed.Spans(spans...))
				require.NoError(t, testbed.Export(t.Context(), e.client(nil, ""), "http://"+pods[i%len(pods)].Address("otlp-http"), spans...))
			}
			for _, e := range engines {
				for _, request := range testbed.Spans(e.spans(t, replicas)...) {
					awaitTree(t, jaeger, request, e.name)
				}
			}
			// The on-call page's search, which mixes a span's tag with its resource's.
			found, err := testbed.Get(t.Context(), jaeger.URL+"/api/traces?service=vllm&start=1&tag=phasetree.phase:queue&tag=phasetree.instance:vllm-7")
			require.NoError(t, err)
			assert.Contains(t, string(found), `"value":"vllm-7"`)
			assert.NotContains(t, string(found), `"value":"vllm-6"`)

			// An engine's spans that reach two replicas must still give different series.
			moved := engines[0].spans(t, 100+replicas)
			requests += len(testbed.Spans(moved...))
			require.NoError(t, testbed.Export(t.Context(), engines[0].client(nil, ""), "http://"+pods[1].Address("otlp-http"), moved...))
			awaitDistinctSeries(t, pods, requests)

			for _, pod := range pods {
				assert.Zero(t, pod.Process.Stop(syscall.SIGTERM))
				assert.NotRegexp(t, `\t(warn|error)\t`, pod.Process.Log())
			}
		})
	}
}

func page(t *testing.T, c *assert.CollectT, pod *kube.Pod) string {
	t.Helper()
	text, err := testbed.Get(t.Context(), "http://"+pod.Address("metrics")+"/metrics")
	require.NoError(c, err)
	return string(text)
}

func awaitEachScrapedOnce(t *testing.T, pods []*kube.Pod, engines []engine) {
	t.Helper()
	var want []string
	for _, e := range engines {
		want = append(want, e.name)
	}
	testbed.Until(t, func(c *assert.CollectT) {
		var scraped []string
		for _, pod := range pods {
			text := page(t, c, pod)
			assert.Regexp(c, upSeries, text, "%s has no share", pod.Name)
			assert.NotRegexp(c, `(?m)^vllm`, text, "native metrics are off")
			for _, match := range upSeries.FindAllStringSubmatch(text, -1) {
				scraped = append(scraped, match[1])
			}
		}
		assert.ElementsMatch(c, want, scraped)
	})
}

func awaitDistinctSeries(t *testing.T, pods []*kube.Pod, requests int) {
	t.Helper()
	testbed.Until(t, func(c *assert.CollectT) {
		owners, traced := map[string]string{}, 0
		for _, pod := range pods {
			for line := range strings.Lines(page(t, c, pod)) {
				if strings.HasPrefix(line, "#") {
					continue
				}
				cut := strings.LastIndexByte(line, ' ')
				series := line[:cut]
				require.Empty(c, owners[series], "%s also has %s", pod.Name, series)
				owners[series] = pod.Name
				if strings.HasPrefix(series, "phasetree_requests_traced_total") {
					n, err := strconv.Atoi(strings.TrimSpace(line[cut:]))
					require.NoError(c, err)
					traced += n
				}
			}
		}
		assert.Equal(c, requests, traced)
	})
}

func awaitTree(t *testing.T, jaeger testbed.Jaeger, request testbed.Span, pod string) {
	t.Helper()
	testbed.Until(t, func(c *assert.CollectT) {
		trace, err := jaeger.Trace(t.Context(), request.TraceID())
		require.NoError(c, err)
		var phases []string
		for _, span := range testbed.Spans(trace) {
			if span.ParentSpanID() == request.SpanID() {
				phases = append(phases, span.Name())
				assert.Equal(c, "tiny-llama", span.Attr(attr.Model))
				assert.Equal(c, pod, span.Resource.Resource().Attributes().AsRaw()["k8s.pod.name"])
			}
		}
		assert.ElementsMatch(c, []string{"prefill_waiting", "prefill_forward", "decode_forward"}, phases)
	})
}
