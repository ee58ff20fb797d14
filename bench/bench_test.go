//go:build e2e

// Package bench measures whole processes beside a stock collector, and prints
// tables. It judges nothing. It needs Linux.
package bench

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// Go settings. Ratios are taken at Go's own; what the shipped ones add is shown apart.
var (
	equalGC   = []string{"GOGC=100"}
	shippedGC = []string{"GOGC=400", "GOMEMLIMIT=768MiB"}
)

// contender is a collector that is being measured.
type contender struct {
	*testbed.Process
	grpc, http string
	began      time.Duration
}

// start runs ours, or the stock one, with $OTLP in the config standing for its OTLP settings.
func start(t *testing.T, stock bool, env []string, config string, args ...string) *contender {
	t.Helper()
	program := testbed.Path(t, "bin", "otelcol-phasetree")
	if stock {
		program = testbed.Tool(t, "otelcol-stock")
	}
	c := &contender{grpc: testbed.FreeAddress(t), http: testbed.FreeAddress(t)}
	config = strings.ReplaceAll(config, "$OTLP", fmt.Sprintf("{protocols: {grpc: {endpoint: %q}, http: {endpoint: %q}}}", c.grpc, c.http))
	c.Process = testbed.Start(t, env, program, append(args, "--config", testbed.WriteFile(t, "config.yaml", config), "--set", "service::telemetry::metrics::level=none")...)
	c.Await(t, "Everything is ready", 1)
	c.began = c.CPU(t)
	return c
}

// cost is what a process spent.
type cost struct {
	micros float64 // of CPU per item
	peak   float64 // MiB
}

// finish stops the process first, so that the work that it put off counts too.
func (c *contender) finish(t *testing.T, items int) cost {
	t.Helper()
	peak := c.PeakMiB(t)
	require.Zero(t, c.Stop(syscall.SIGTERM))
	return cost{float64((c.CPU(t) - c.began).Microseconds()) / float64(items), peak}
}

func heading(title string, columns ...string) {
	fmt.Printf("\n%s\n\n| %s |\n|%s\n", title, strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}
