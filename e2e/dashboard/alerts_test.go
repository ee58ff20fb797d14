//go:build e2e

// Package dashboard tests the dashboard, the alerts and the on-call page against real Prometheus.
package dashboard

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func read(t *testing.T, elem ...string) string {
	t.Helper()
	data, err := os.ReadFile(testbed.Path(t, elem...))
	require.NoError(t, err)
	return string(data)
}

func captured(pattern, text string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestAlerts(t *testing.T) {
	testbed.Run(t, nil, testbed.Tool(t, "promtool"), "test", "rules", testbed.Path(t, "dashboards", "alerts_test.yaml"))

	alerts, tests := captured(`- alert: (\w+)`, read(t, "dashboards", "alerts.yaml")), read(t, "dashboards", "alerts_test.yaml")
	require.NotEmpty(t, alerts)
	assert.Subset(t, captured(`- alertname: (\w+)`, tests), alerts, "each alert must be seen firing")
	assert.Subset(t, captured(`\{alertname: (\w+),.* exp_alerts: \[\]`, tests), alerts, "each alert must be seen quiet")
	assert.ElementsMatch(t, alerts, captured("(?m)^\\| `(Phasetree\\w+)`", read(t, "docs", "on-call.md")), "the on-call page lists them")
}
