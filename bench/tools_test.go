//go:build e2e

package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
)

// recording writes a file of about size bytes, as the file exporter would.
func recording(t *testing.T, engine string, size int) (path string, written int) {
	t.Helper()
	var pattern []byte
	batches := workload.Spec{Engine: engine, First: 1, Requests: 32, Tokens: 16}.Batches(512)
	for _, td := range batches {
		line, err := new(ptrace.JSONMarshaler).MarshalTraces(td)
		require.NoError(t, err)
		pattern = append(append(pattern, line...), '\n')
	}
	prefix := []byte(testbed.Spans(batches...)[0].TraceID().String()[:16])
	file, err := os.Create(filepath.Join(t.TempDir(), "traces.jsonl"))
	require.NoError(t, err)
	defer file.Close()
	for round := 1; written < size; round++ {
		n, err := file.Write(bytes.ReplaceAll(pattern, prefix, fmt.Appendf(nil, "%016x", round)))
		require.NoError(t, err)
		written += n
	}
	return file.Name(), written
}

func TestExplain(t *testing.T) {
	heading("phasetree explain", "Engine", "MB", "Seconds", "CPU ms per MB", "Peak MiB")
	for _, engine := range []string{"vllm", "tgi"} {
		for _, size := range []int{1e6, 1e8, 1e9} {
			path, written := recording(t, engine, size)
			cmd, began := exec.CommandContext(t.Context(), testbed.Path(t, "bin", "phasetree"), "explain", path), time.Now()
			require.NoError(t, cmd.Run())
			state, megabytes := cmd.ProcessState, float64(written)/1e6
			fmt.Printf("| %s | %.0f | %.2f | %.1f | %d |\n", engine, megabytes, time.Since(began).Seconds(),
				(state.UserTime()+state.SystemTime()).Seconds()*1000/megabytes, state.SysUsage().(*syscall.Rusage).Maxrss>>10)
			assert.Less(t, state.SysUsage().(*syscall.Rusage).Maxrss>>10, int64(300), "peak MiB")
			require.NoError(t, os.Remove(path))
		}
	}
}

func TestProxy(t *testing.T) {
	fmt.Print("\nThe proxy, against a bare ReverseProxy\n\n", testbed.Run(t, nil, "go", "test", "-C", testbed.Path(t),
		"-run", "^$", "-bench", "BenchmarkProxy$", "-benchtime", "1x", "./receiver/inferenceproxyreceiver"))
}
