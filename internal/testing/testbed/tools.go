package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// installers are shell scripts that put a program into bin/ of an empty folder.
var installers = map[string]string{
	"helm":           conda + "kubernetes-helm=4.2.0",
	"kube-apiserver": conda + "kubernetes-server=1.34.3",
	"etcd":           conda + "etcd=3.4.16",
	"buildah":        conda + "buildah=1.43.0 netavark",
	"prometheus":     debianPrometheus,
	"promtool":       debianPrometheus,
	"llama-server":   conda + "'llama.cpp=9222=cpu*'",
	"ollama":         conda + "'ollama=0.24.0=cpu*'",
	// A Python that has OpenAI's client.
	"openai-python": conda + "openai=2.29.0; ln -s python bin/openai-python",
	"otelcol-stock": `go tool builder --config ../../../internal/testing/testbed/stock.yaml --skip-compilation
		go build -C source -o ../bin/otelcol-stock`,
	"jaeger": `go mod init jaeger
		go get -tool github.com/jaegertracing/jaeger/cmd/jaeger@v1.75.0
		go build -o bin/ github.com/jaegertracing/jaeger/cmd/jaeger`,
}

const (
	conda = `ln -s env/bin bin; micromamba create -y -q -p "$PWD/env" -c conda-forge `
	// Unpacked, because installing it starts a server. From Debian 13 on,
	// promtool is a package of its own.
	debianPrometheus = `[ "$(id -u)" != 0 ] || apt-get update -q
		apt-get download '?name(^prometheus$)' '?name(^promtool$)'
		for package in *.deb; do dpkg -x "$package" .; done
		ln -s usr/bin bin`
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
	require.Contains(tb, installers, name)
	require.NoError(tb, os.RemoveAll(dir))
	require.NoError(tb, os.MkdirAll(dir, 0o750))
	install := exec.CommandContext(tb.Context(), "sh", "-ec", installers[name])
	install.Dir = dir
	out, err := install.CombinedOutput()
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
