//go:build e2e

package scrape

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// natives describes each of a server's own series, in all but its times.
func natives(backend *testbed.Backend, port string) []string {
	lines := map[string]bool{}
	for _, s := range testbed.Samples(backend.Metrics.AllMetrics()...) {
		name := s.Metric.Name()
		if s.Resource["server.port"] == port && s.Labels[attr.Instance] == "" && name != "up" && !strings.HasPrefix(name, "scrape_") {
			lines[fmt.Sprintf("%v %v %v unit=%q help=%q", s, s.Metric.Type(), s.Metric.Metadata().AsRaw(), s.Metric.Unit(), s.Metric.Description())] = true
		}
	}
	return slices.Sorted(maps.Keys(lines))
}

func TestNativeSeriesAreThoseOfTheStockReceiver(t *testing.T) {
	ports, addresses, targets := map[string]string{}, []string{}, []string{}
	for _, name := range testbed.PageNames(t) {
		page := testbed.Page(t, name)
		if strings.HasSuffix(page, "# EOF\n") {
			// With both spellings on one page, the stock receiver loses every type.
			page = strings.ReplaceAll(page, "vllm:", "vllm_")
		}
		address := servePage(t, "127.0.0.1", page).String()
		ports[name] = testbed.Port(address)
		addresses, targets = append(addresses, address), append(targets, "{endpoint: "+address+"}")
	}
	ours, stock := testbed.StartBackend(t), testbed.StartBackend(t)
	testbed.StartCollector(t, nil, config(t, "metrics: {receivers: [inference], exporters: [otlp_http]}", `
receivers: {inference: {collection_interval: 5s, targets: [%s]}}
exporters: {otlp_http: {endpoint: "http://%s"}}`, strings.Join(targets, ", "), ours.HTTP))
	testbed.Start(t, nil, testbed.Tool(t, "otelcol-stock"), config(t, "metrics: {receivers: [prometheus], exporters: [otlp_http]}", `
receivers: {prometheus: {config: {scrape_configs: [{job_name: j, scrape_interval: 2s, static_configs: [{targets: [%s]}]}]}}}
exporters: {otlp_http: {endpoint: "http://%s"}}`, strings.Join(addresses, ", "), stock.HTTP))

	for name, port := range ports {
		t.Run(name, func(t *testing.T) {
			testbed.Until(t, func(c *assert.CollectT) {
				assert.NotEmpty(c, natives(stock, port))
				assert.NotEmpty(c, natives(ours, port))
			})
			assert.Equal(t, natives(stock, port), natives(ours, port))
		})
	}
}
