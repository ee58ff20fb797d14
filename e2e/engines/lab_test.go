//go:build e2e

// Package engines starts real inference servers with the commands on their
// pages in docs/engines, and compares the collector's phases with what happened
// inside them. README.md says what is real in each rig.
package engines

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

const (
	// model is the pages' placeholder. A folder of that name makes it the model's real name.
	model = "MODEL"
	// These are the shipped configs' defaults.
	backendAddress, collectorPage = "localhost:14317", "localhost:8889"
	// A first start compiles all of the engine's Python.
	startTimeout = 10 * time.Minute
)

// lab is one engine's rig, a collector and a backend, alone in a network.
type lab struct {
	t       *testing.T
	engine  string
	env     []string
	backend testbed.Backend
	// jaeger takes the place of the backend in a test that starts one.
	jaeger *testbed.Jaeger
	// started holds all processes, so that a wait ends when one of them does.
	started []*testbed.Process
	calls   int
}

// inLab installs an engine and runs the test again in namespaces of its own.
// There the pages' ports are free, only loopback exists, which matters since
// engines listen on every address, and no process outlives the test.
func inLab(t *testing.T, engine string, test func(*lab)) {
	t.Helper()
	rigs := testbed.Path(t, "e2e", "engines", "rigs")
	dir := os.Getenv("RIG_DIR")
	if dir == "" {
		dir = testbed.Path(t, "bin", "tools", engine+".d")
		if _, err := os.Stat(filepath.Join(rigs, engine)); err == nil {
			testbed.Run(t, nil, filepath.Join(rigs, "install.sh"), engine, dir)
		} else {
			testbed.Tool(t, engine) // It runs as it is, with no rig.
		}
		dir, err := filepath.EvalSymlinks(dir) // Python's compiled files are kept by path.
		require.NoError(t, err)
		again := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child",
			"sh", "-ec", `ip link set lo up; "$@"; exit`, "sh", os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
		again.Env = append(os.Environ(), "RIG_DIR="+dir)
		out, err := again.CombinedOutput()
		t.Logf("%s", out)
		require.NoError(t, err)
		return
	}

	rig := filepath.Join(rigs, engine)
	// Inside the repository, so that testbed.Path still works.
	work := testbed.Path(t, "bin", "lab")
	require.NoError(t, os.RemoveAll(work))
	require.NoError(t, os.Mkdir(work, 0o750))
	t.Chdir(work)
	require.NoError(t, os.Symlink(filepath.Join(dir, "model"), model))
	require.NoError(t, os.Symlink(filepath.Join(rig, "models"), "MODELS"))
	l := &lab{t: t, engine: engine, env: []string{
		"PATH=" + strings.Join([]string{filepath.Join(rig, "bin"), filepath.Join(dir, "env", "bin"), os.Getenv("PATH")}, ":"),
		"PYTHONPATH=" + rig + ":" + rigs, "PYTHONPYCACHEPREFIX=" + filepath.Join(dir, "pycache"), "PYTHONDONTWRITEBYTECODE=",
		"HOME=" + work, "HF_HUB_OFFLINE=1", "DO_NOT_TRACK=1", "OMP_NUM_THREADS=1", "TOKENIZERS_PARALLELISM=false",
		"RIG_LINK=link", "RIG_PACE=pace",
	}}
	l.slowLink(1)
	l.slowSteps(1)
	testbed.ServeOTLP(t, backendAddress, testbed.FreeAddress(t), &l.backend.Traces, &l.backend.Metrics)
	test(l)
}

// slowLink makes the KV transfers of vLLM's rig so many times slower.
func (l *lab) slowLink(times int) {
	require.NoError(l.t, os.WriteFile("link", []byte(strconv.Itoa(times)), 0o600))
}

// slowSteps makes the steps of vLLM's rig so many times slower.
func (l *lab) slowSteps(times float64) {
	// By renaming, since the rig reads it at every step.
	require.NoError(l.t, os.WriteFile("pace.new", fmt.Append(nil, times), 0o600))
	require.NoError(l.t, os.Rename("pace.new", "pace"))
}

// collect starts the collector with a shipped config, and what the page adds to it.
func (l *lab) collect(config string, s section) {
	args := []string{"--config", testbed.Path(l.t, "config", config)}
	if yaml := s.block("yaml"); yaml != "" {
		args = append(args, "--config", testbed.WriteFile(l.t, "page.yaml", yaml))
	}
	var env []string
	if url := s.makeVariable("ENGINE"); url != "" {
		env = append(env, "PHASETREE_ENGINE="+url)
	}
	l.started = append(l.started, testbed.StartCollector(l.t, env, args...))
}

// start runs a shell command until the test ends. The processes of one server,
// named as in phasetree.instance, share a file of truth.
func (l *lab) start(server, command string) {
	l.t.Log(command)
	// Bash gives way to its last command, which thus gets the signal to stop.
	l.started = append(l.started, testbed.Start(l.t, append([]string{"RIG_TRUTH=" + truthFile(server)}, l.env...), "bash", "-c", command))
}

// await waits until a page has status 200 and holds a text.
func (l *lab) await(url, text string) {
	l.t.Helper()
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(500 * time.Millisecond) {
		body, err := testbed.Get(l.t.Context(), url)
		if err == nil && strings.Contains(string(body), text) {
			return
		}
		require.True(l.t, time.Now().Before(deadline), "%s: %v", url, err)
		for _, p := range l.started {
			require.False(l.t, p.Exited(), "%s has ended", p.Cmd)
		}
	}
}

// verdict is an exit status of the doctor.
type verdict int

const (
	healthy verdict = 0
	problem verdict = 1
)

// doctor waits until the doctor gives a verdict on some addresses, with a
// report that matches each of the expressions.
func (l *lab) doctor(addresses string, want verdict, says ...string) {
	l.t.Helper()
	var report []byte
	testbed.Until(l.t, func(c *assert.CollectT) {
		doctor := exec.CommandContext(l.t.Context(), testbed.Path(l.t, "bin", "phasetree"), append([]string{"doctor"}, strings.Fields(addresses)...)...)
		report, _ = doctor.CombinedOutput() // The exit status is checked next.
		assert.Equal(c, want, verdict(doctor.ProcessState.ExitCode()), "%s", report)
		for _, expression := range says {
			assert.Regexp(c, expression, string(report))
		}
	})
	l.t.Logf("%s", report)
}
