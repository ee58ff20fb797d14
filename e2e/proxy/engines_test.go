//go:build e2e

package proxy

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/e2e/internal/letters"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestLlamaCpp(t *testing.T) {
	server := testbed.Tool(t, "llama-server")
	r := newRig(t)
	testbed.Start(t, []string{"HOME=" + t.TempDir(), "OMP_NUM_THREADS=1", "MKL_NUM_THREADS=1"}, server,
		"--offline", "--host", "127.0.0.1", "--port", testbed.Port(r.engine), "--model", letters.WriteModel(t), "--alias", "letters",
		"--chat-template", "chatml", "--parallel", "1", "--threads", "1")
	testbed.AwaitPage(t, r.url+"/health")

	page := r.exercise(t, "llama_cpp", "/completion", func(tokens int, stream bool) string {
		return fmt.Sprintf(`{"prompt":"confidential","n_predict":%d,"stream":%t}`, tokens, stream)
	})
	assert.NotContains(t, page, "phasetree_tokens", "its own page counts tokens")
}

func TestOllama(t *testing.T) {
	ollama := testbed.Tool(t, "ollama")
	r := newRig(t)
	home := "HOME=" + t.TempDir()
	testbed.Start(t, []string{home, "OLLAMA_HOST=" + r.engine, "OLLAMA_MODELS=" + t.TempDir(), "OLLAMA_NO_CLOUD=1", "OLLAMA_NUM_PARALLEL=1"}, ollama, "serve")
	testbed.AwaitPage(t, r.url)
	cli := func(t *testing.T, args ...string) string {
		t.Helper()
		return testbed.Run(t, []string{home, "OLLAMA_HOST=" + r.url}, ollama, args...)
	}
	generate := func(tokens int, stream bool) string {
		return fmt.Sprintf(`{"model":"letters","prompt":"confidential","options":{"num_predict":%d},"stream":%t}`, tokens, stream)
	}

	// This uploads the model through the proxy.
	cli(t, "create", "letters", "-f", testbed.WriteFile(t, "Modelfile", "FROM "+letters.WriteModel(t)+"\nPARAMETER num_thread 1\nPARAMETER num_predict 20\n"))
	assert.Contains(t, cli(t, "list"), "letters:latest")
	assert.Empty(t, r.trees())

	t.Run("cold load", func(t *testing.T) {
		cold := r.finish(t, r.begin(t, "/api/generate", generate(5, true)))
		warm := r.finish(t, r.begin(t, "/api/generate", generate(5, true)))
		assert.Equal(t, "derived", cold.phases["load"].Attr(attr.Timing))
		assert.Greater(t, cold.length("load"), warm.length("load"))
		assert.Greater(t, cold.length("load"), cold.length("queue"))
	})
	t.Run("command line", func(t *testing.T) {
		trees := r.during(t, 1, func() { assert.Regexp(t, `[a-z]{20}`, cli(t, "run", "letters", "confidential")) })
		assert.Subset(t, slices.Collect(maps.Keys(trees[0].phases)), []string{"load", "prefill", "decode"})
		assert.Contains(t, cli(t, "ps"), "letters:latest")
	})
	t.Run("a long unary reply has no queue", func(t *testing.T) {
		alone := r.finish(t, r.begin(t, "/api/generate", generate(400, false)))
		assert.ElementsMatch(t, []string{"load", "prefill", "decode"}, slices.Collect(maps.Keys(alone.phases)))
	})
	assert.Contains(t, r.exercise(t, "ollama", "/api/generate", generate), "phasetree_tokens_output_total")
}

// exercise tries what both engines must do, and returns the collector's metrics page.
func (r *rig) exercise(t *testing.T, engine, path string, body func(tokens int, stream bool) string) string {
	t.Helper()
	for name, stream := range map[string]bool{"queued stream": true, "queued unary call": false} {
		t.Run(name, func(t *testing.T) {
			// The holder has the only slot by the time its first token comes.
			holding := r.begin(t, path, body(600, true))
			waiter := r.finish(t, r.begin(t, path, body(10, stream)))
			holder := r.finish(t, holding)
			assert.Equal(t, engine, waiter.Attr(attr.Engine))
			assert.Equal(t, "letters", waiter.Attr(attr.Model))
			assert.Equal(t, "10", waiter.Attr(attr.OutputTokens))
			require.Contains(t, waiter.phases, "queue")
			assert.Equal(t, "estimated", waiter.phases["queue"].Attr(attr.Timing))
			assert.Equal(t, "derived", waiter.phases["prefill"].Attr(attr.Timing))
			wait := phase.Between(waiter.StartTimestamp(), holder.EndTimestamp())
			t.Logf("queue %v; the slot was taken for %v", waiter.length("queue"), wait)
			assert.InEpsilon(t, wait, waiter.length("queue"), 0.25)
		})
	}
	t.Run("cancel", func(t *testing.T) {
		// With no token limit, the slot comes free only if the cancel reaches the engine.
		endless := r.begin(t, path, body(-1, true))
		_, err := io.ReadFull(endless, make([]byte, 1000))
		require.NoError(t, err)
		cancelled := r.leave(t, endless)
		assert.Equal(t, "aborted", cancelled.Attr(attr.ErrorType))
		assert.Equal(t, "aborted", cancelled.phases["decode"].Attr(attr.ErrorType))
		next := r.finish(t, r.begin(t, path, body(300, true)))
		assert.Less(t, next.length("queue"), next.length("decode"))
	})
	t.Run("streams back to back", func(t *testing.T) {
		r.during(t, 150, func() {
			for range 150 {
				c := r.begin(t, path, body(1, true))
				_, err := io.Copy(io.Discard, c)
				require.NoError(t, err)
				require.NoError(t, c.Close())
			}
		})
	})
	t.Run("OpenAI's client", func(t *testing.T) {
		python := testbed.Tool(t, "openai-python")
		trees := r.during(t, 3, func() { testbed.Run(t, nil, python, "testdata/client.py", r.url+"/v1", "letters") })
		for i, tree := range trees {
			assert.Equal(t, "chat letters", tree.Name())
			assert.Equal(t, "20", tree.Attr(attr.OutputTokens))
			assert.Empty(t, tree.Attr(attr.ErrorType))
			if i > 0 {
				assert.Contains(t, tree.phases, "decode")
			}
		}
	})

	r.collector.Await(t, " decode ", 1)
	var page string
	testbed.Until(t, func(c *assert.CollectT) {
		text, err := testbed.Get(t.Context(), "http://"+r.metrics+"/metrics")
		require.NoError(c, err)
		page = string(text)
		assert.Contains(c, page, `phasetree_outcome="aborted"`)
		assert.Contains(c, page, "phasetree_phase_duration_seconds_bucket")
	})
	assert.Contains(t, testbed.Run(t, nil, testbed.Path(t, "bin", "phasetree"), "doctor", r.metrics), " requests through the proxy")
	assert.Contains(t, page, "gen_ai_server_time_to_first_token_seconds_bucket")
	seen := []string{page, r.collector.Log()}
	for _, tree := range r.trees() {
		seen = append(seen, fmt.Sprint(tree.Attributes().AsRaw(), tree.Status().Message()))
	}
	assert.NotContains(t, strings.Join(seen, "\n"), "confidential")
	return page
}
