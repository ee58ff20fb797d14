package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// site maps paths to bodies.
type site map[string]string

func (s site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, ok := s[r.URL.Path]
	w.Header().Set("Server", s["Server"])
	switch {
	case r.Header.Get("Authorization") != s["Authorization"]:
		w.WriteHeader(http.StatusUnauthorized)
	case !ok:
		w.WriteHeader(http.StatusNotFound)
	default:
		_, _ = io.WriteString(w, body)
	}
}

func runDoctor(t *testing.T, args ...string) (string, error) {
	t.Helper()
	var out strings.Builder
	command := newCommand()
	command.SetArgs(append([]string{"doctor"}, args...))
	command.SetOut(&out)
	command.SetErr(io.Discard)
	err := command.ExecuteContext(t.Context())
	return out.String(), err
}

func TestDoctor(t *testing.T) {
	models := func(owner string) string { return `{"data":[{"id":"the-model","owned_by":"` + owner + `"}]}` }
	finished := func(instance, engine, n string) string {
		labels := `{phasetree_engine="` + engine + `",phasetree_instance="` + instance + `"} `
		return "up" + labels + "1\nphasetree_requests_finished_total" + labels + n + "\n"
	}
	const traced = "phasetree_requests_traced_total"
	for name, c := range map[string]struct {
		site         site
		flags        []string
		problem      bool
		says, spares []string
	}{
		"vLLM": {
			site: site{"/metrics": testbed.Page(t, "vllm")}, flags: []string{"--collector-host", "gateway"},
			says: []string{"engine    vLLM", "model     tiny-llama", "phasetree.tokens.cached: needs", "--otlp-traces-endpoint http://gateway:4317"},
		},
		"SGLang's role": {site: site{"/metrics": testbed.Page(t, "sglang-prefill")}, says: []string{"role      prefill", "--enable-trace"}},
		"TensorRT-LLM without gauges": {
			site: site{"/metrics": "[]", "/prometheus/metrics": testbed.Page(t, "tensorrt-llm-unprefixed")},
			says: []string{"page      /prometheus/metrics", "phasetree.requests.running: needs enable_iter_perf_stats: true"},
		},
		"Dynamo's worker": {site: site{"/metrics": testbed.Page(t, "dynamo-worker")}, says: []string{"the engine inside this worker"}},
		"llama.cpp": {
			site: site{"/metrics": testbed.Page(t, "llama.cpp"), "/v1/models": models("llamacpp")},
			says: []string{"model     the-model", "inference_proxy", "make run PROXY=http://127.0.0.1:"},
		},
		"Ollama":   {site: site{"/": "Ollama is running", "/v1/models": models("library")}, says: []string{"engine    Ollama", "the-model", "make run PROXY="}},
		"LMDeploy": {site: site{"/metrics": testbed.Page(t, "lmdeploy")}, says: []string{"engine    LMDeploy", "make run PROXY="}},

		"llama.cpp without metrics": {site: site{"Server": "llama.cpp"}, problem: true, says: []string{"start it with --metrics"}},
		"SGLang without metrics":    {site: site{"/v1/models": models("sglang")}, problem: true, says: []string{"--enable-metrics", "the-model"}},
		"vLLM without stats":        {site: site{"/metrics": "python_info 1\n", "/v1/models": models("vllm")}, problem: true, says: []string{"without --disable-log-stats"}},
		"Triton's API port":         {site: site{"/v2": `{"name":"triton"}`}, problem: true, says: []string{"8002"}},
		"TGI before a request":      {site: site{"/metrics": "", "/info": `{"router":"text-generation-router"}`}, problem: true, says: []string{"TGI", "empty"}},
		"another program":           {site: site{"/metrics": "node_load1 1\n"}, problem: true, says: []string{"no known engine"}},
		"collector's own metrics":   {site: site{"/metrics": "otelcol_process_uptime 1\n"}, problem: true, says: []string{"prometheus exporter"}},
		"no key":                    {site: site{"Authorization": "Bearer k"}, problem: true, says: []string{"401", "--header"}},
		"key": {
			site: site{"Authorization": "Bearer k", "/metrics": testbed.Page(t, "lmdeploy")}, flags: []string{"-H", "Authorization: Bearer k"},
			says: []string{"example-model"},
		},
		"escape codes": {
			site: site{"/metrics": "vllm:num_requests_running{model_name=\"\x1b[2Jx\"} 1\n"}, says: []string{`\x1b[2Jx`}, spares: []string{"\x1b"},
		},

		"collector where all is well": {
			site: site{"/metrics": testbed.Page(t, "vllm") + finished("a", "vllm", "9") + finished("idle", "tgi", "0") + traced + `{phasetree_instance="a"} 2` + "\n"},
			says: []string{"a: 9 requests finished, 2 traced"},
		},
		"collector with silent servers": {
			site:    site{"/metrics": finished("a", "sglang", "9") + finished("b", "lmdeploy", "4") + `up{phasetree_instance="c"} 0` + "\n"},
			problem: true, says: []string{"a has finished 9 requests, but", "--enable-trace", "b has finished 4", "PROXY=", "c cannot be scraped"},
		},
		"collector with traces from nowhere": {
			site:    site{"/metrics": finished("a", "vllm", "9") + finished("front", "dynamo", "9") + traced + `{phasetree_engine="vllm"} 9` + "\n" + traced + `{phasetree_engine="dynamo"} 9` + "\n"},
			problem: true, says: []string{"OTEL_RESOURCE_ATTRIBUTES=phasetree.instance=a"}, spares: []string{"front has"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(c.site)
			defer server.Close()
			out, err := runDoctor(t, append(c.flags, server.URL)...)
			assert.Equal(t, c.problem, err != nil, out)
			assert.Equal(t, c.problem, strings.Contains(out, "PROBLEM"), out)
			for _, want := range c.says {
				assert.Contains(t, out, want)
			}
			for _, unwanted := range c.spares {
				assert.NotContains(t, out, unwanted)
			}
		})
	}
}

func TestDoctorReportsOnEveryAddressInOrder(t *testing.T) {
	server := httptest.NewServer(site{"/metrics": testbed.Page(t, "vllm")})
	defer server.Close()
	out, err := runDoctor(t, "user:secret@"+testbed.FreeAddress(t), server.URL+"/v1")
	require.EqualError(t, err, "problems found: 1")
	assert.Regexp(t, `(?s)connection refused.*start the server.*engine +vLLM`, out)
	assert.NotContains(t, out, "secret")
}

func TestDoctorTakesReplicasTogether(t *testing.T) {
	const labels = `{phasetree_engine="vllm",phasetree_instance="a"} 9` + "\n"
	scrapes := httptest.NewServer(site{"/metrics": "phasetree_requests_finished_total" + labels})
	defer scrapes.Close()
	traces := httptest.NewServer(site{"/metrics": "phasetree_requests_traced_total" + labels})
	defer traces.Close()
	out, err := runDoctor(t, scrapes.URL, traces.URL)
	require.NoError(t, err)
	assert.Contains(t, out, "a: 9 requests finished, 9 traced")
}

func TestDoctorRefusesBadArguments(t *testing.T) {
	address := testbed.FreeAddress(t)
	for want, args := range map[string][]string{
		"give a server's address":  nil,
		"must be an http or https": {"grpc://host"},
		"--header must":            {"-H", "key", address},
		"--timeout is":             {"--timeout", "0", address},
		"--ca-file":                {"--ca-file", "missing.pem", address},
	} {
		_, err := runDoctor(t, args...)
		assert.ErrorContains(t, err, want)
	}
}
