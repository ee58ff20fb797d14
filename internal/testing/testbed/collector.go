// Package testbed runs the real programs in tests, between loopback peers.
package testbed

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience is how long a test waits for something that should happen.
const Patience = 90 * time.Second

// Path locates a file of the repository.
func Path(tb testing.TB, elem ...string) string {
	tb.Helper()
	dir, err := os.Getwd()
	require.NoError(tb, err)
	for {
		if _, err := os.Stat(filepath.Join(dir, "builder-config.yaml")); err == nil {
			return filepath.Join(append([]string{dir}, elem...)...)
		}
		require.NotEqual(tb, dir, filepath.Dir(dir), "not inside the repository")
		dir = filepath.Dir(dir)
	}
}

// handedOut holds the addresses that FreeAddress has returned. The system offers
// one again for as long as its program has not bound it.
var handedOut sync.Map

// FreeAddress returns a loopback address that nothing listens on.
func FreeAddress(tb testing.TB) string {
	tb.Helper()
	l, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	require.NoError(tb, l.Close())
	if _, again := handedOut.LoadOrStore(l.Addr().String(), true); again {
		return FreeAddress(tb)
	}
	return l.Addr().String()
}

// WriteFile writes text to a temporary file and returns its path.
func WriteFile(tb testing.TB, name, text string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), name)
	require.NoError(tb, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Process is a program that ends with the test.
type Process struct {
	Cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// Start runs a program with env added to the environment.
func Start(tb testing.TB, env []string, program string, args ...string) *Process {
	tb.Helper()
	p := &Process{log: filepath.Join(tb.TempDir(), "log"), done: make(chan struct{})}
	log, err := os.Create(p.log)
	require.NoError(tb, err)
	defer log.Close()
	p.Cmd = exec.Command(program, args...) //nolint:noctx // Stop ends it gently, which a context would not.
	p.Cmd.Env = append(os.Environ(), env...)
	p.Cmd.Stdout, p.Cmd.Stderr = log, log
	require.NoError(tb, p.Cmd.Start())
	go func() {
		_ = p.Cmd.Wait() // Stop returns the exit code.
		close(p.done)
	}()
	tb.Cleanup(func() {
		p.Stop(syscall.SIGTERM)
		if tb.Failed() {
			text := p.Log()
			tb.Logf("%s said:\n%s", filepath.Base(program), text[max(0, len(text)-4000):])
		}
	})
	return p
}

// StartCollector runs bin/otelcol-phasetree and waits until it is ready.
func StartCollector(tb testing.TB, env []string, args ...string) *Process {
	tb.Helper()
	p := Start(tb, env, Path(tb, "bin", "otelcol-phasetree"), args...)
	p.Await(tb, "Everything is ready", 1)
	return p
}

// Await waits until the program has printed text n times.
func (p *Process) Await(tb testing.TB, text string, n int) {
	tb.Helper()
	seen := func() bool { return strings.Count(p.Log(), text) >= n }
	require.Eventually(tb, func() bool { return seen() || p.Exited() }, Patience, 20*time.Millisecond, "waiting for %q", text)
	require.True(tb, seen(), "the program ended before it said %q", text)
}

// Log is all that the program has printed.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.log) // Start made the file.
	return string(text)
}

// Exited reports whether the program has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Stop sends a signal, waits for the program's end and returns its exit code.
func (p *Process) Stop(signal os.Signal) int {
	_ = p.Cmd.Process.Signal(signal) // It may have ended already.
	select {
	case <-p.done:
	case <-time.After(Patience):
		_ = p.Cmd.Process.Kill()
		<-p.done
	}
	return p.Cmd.ProcessState.ExitCode()
}
