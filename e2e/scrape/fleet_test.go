//go:build e2e

package scrape

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// TestTwoThousandTargets takes the worst case: large pages, no two of which share a layout.
func TestTwoThousandTargets(t *testing.T) {
	const size, rounds = 2000, 4
	page := testbed.Page(t, "sglang-tp2-priority")
	page += strings.ReplaceAll(page, "sglang:", "sglang:more_")
	var scrapes atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scrapes.Add(1)
		_, _ = io.WriteString(w, page)
		fmt.Fprintf(w, "pod_info{name=%q} 1\n", r.URL.Path)
	}))
	t.Cleanup(server.Close)
	var targets strings.Builder
	for i := range size {
		fmt.Fprintf(&targets, "{endpoint: %s/%d, name: pod-%[2]d}, ", server.URL, i)
	}
	began := time.Now()
	collector := testbed.StartCollector(t, nil, config(t, "metrics: {receivers: [inference], exporters: [nop]}",
		"receivers: {inference: {targets: [%s]}}\nexporters: {nop: }", &targets))
	testbed.Until(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, scrapes.Load(), int64(size*rounds)) })
	require.Zero(t, collector.Stop(syscall.SIGTERM))

	state := collector.Cmd.ProcessState
	peak := state.SysUsage().(*syscall.Rusage).Maxrss >> 10
	t.Logf("pages of %d kB: %.2f cores, %d MiB at the peak", len(page)/1000, (state.UserTime()+state.SystemTime()).Seconds()/time.Since(began).Seconds(), peak)
	assert.Less(t, peak, int64(1024))
	assert.NotContains(t, collector.Log(), "Cannot scrape")
}
