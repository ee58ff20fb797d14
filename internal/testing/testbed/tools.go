package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Tool finds another project's program on PATH, or installs it under bin/tools.
func Tool(tb testing.TB, name string) string {
	tb.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	dir := Path(tb, "bin", "tools", name+".d")
	path := filepath.Join(dir, "bin", name)
	if _, err := os.Stat(path); err == nil {
		return path
	}
	out, err := exec.CommandContext(tb.Context(), Path(tb, "scripts", "install-tool.sh"), name, dir).CombinedOutput()
	require.NoError(tb, err, "could not install %s; put it on PATH\n%s", name, out)
	return path
}

// Run runs a program to its successful end and returns its standard output.
func Run(tb testing.TB, env []string, program string, args ...string) string {
	tb.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(tb.Context(), program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	require.NoError(tb, err, "%s\n%s%s", cmd, out, &stderr)
	return string(out)
}
