package llamacpp_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/scrape"
	"github.com/phasetree/phasetree/internal/server/target"
	"github.com/phasetree/phasetree/internal/testing/pagetest"
)

func TestGoldenPages(t *testing.T) { pagetest.Golden(t) }

func TestANotANumberAsCPrintsIt(t *testing.T) {
	pagetest.Map(t, "llamacpp:prompt_tokens_total 900\nllamacpp:n_busy_slots_per_decode -nan\n").Is(900, metric.TokensInput)
}

// server answers as build 9222 does. Its models' states are a router's words.
type server struct {
	router bool
	mu     sync.Mutex
	states map[string]string
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	model := r.URL.Query().Get("model")
	switch {
	case r.URL.Path == "/props" && s.router && model == "":
		fmt.Fprint(w, `{"role":"router"}`)
	case r.URL.Path == "/props" && !s.router:
		fmt.Fprintf(w, `{"is_sleeping":%v}`, s.states[""] == "sleeping")
	case r.URL.Path == "/models" && s.router:
		fmt.Fprintf(w, `{"data":[{"id":"a","status":{"value":%q}},{"id":"b \"2\"","status":{"value":%q}}]}`, s.states["a"], s.states[`b "2"`])
	case r.URL.Path == "/v1/models":
		fmt.Fprint(w, `{"data":[{"id":"only"}]}`)
	case s.states[model] == "", s.states[model] == "unloaded" && r.URL.Query().Get("autoload") == "false":
		w.WriteHeader(http.StatusBadRequest)
	default:
		s.states[model] = "loaded"
		fmt.Fprint(w, "llamacpp:tokens_predicted_total 50\nllamacpp:requests_processing 1\n")
	}
}

// reader gives a function that sets the models' states, scrapes, and returns the running requests and output tokens.
func reader(t *testing.T, router bool, path string) (*scrape.Reader, func(states map[string]string) [2]float64) {
	t.Helper()
	s := &server{router: router}
	listening := httptest.NewServer(s)
	t.Cleanup(listening.Close)
	address, err := target.ParseEndpoint(listening.URL + path)
	require.NoError(t, err)
	r := scrape.NewReader(scrape.NewClient(listening.Client(), 1e6, 1e3), target.Target{URL: address})
	return r, func(states map[string]string) [2]float64 {
		s.mu.Lock()
		s.states = maps.Clone(states)
		s.mu.Unlock()
		require.Nil(t, r.Read(t.Context()))
		s.mu.Lock()
		defer s.mu.Unlock()
		assert.Equal(t, states, s.states, "a model was loaded or woken")
		running, _ := r.Plan.Value(metric.RequestsRunning, &r.Page)
		tokens, _ := r.Plan.Value(metric.TokensOutput, &r.Page)
		return [2]float64{running, tokens}
	}
}

func TestASleepingServerIsNotWoken(t *testing.T) {
	r, read := reader(t, false, "")
	assert.Equal(t, [2]float64{0, 0}, read(map[string]string{"": "sleeping"}))
	assert.Equal(t, "only", r.Plan.Model)
	assert.Equal(t, [2]float64{1, 50}, read(map[string]string{"": "loaded"}))
	assert.Equal(t, [2]float64{0, 50}, read(map[string]string{"": "sleeping"}))
}

func TestARouterLoadsNoModelForUs(t *testing.T) {
	const b = `b "2"`
	r, read := reader(t, true, "")
	assert.Equal(t, [2]float64{0, 0}, read(map[string]string{"a": "unloaded", b: "sleeping"}))
	assert.Equal(t, [2]float64{2, 100}, read(map[string]string{"a": "loaded", b: "loaded"}))
	assert.Equal(t, [2]float64{1, 100}, read(map[string]string{"a": "unloaded", b: "loaded"}))
	assert.Equal(t, []string{"a", b}, r.Plan.Models)

	r, read = reader(t, true, "/metrics?model=a")
	assert.Equal(t, [2]float64{0, 0}, read(map[string]string{"a": "unloaded", b: "loaded"}))
	assert.Equal(t, [2]float64{1, 50}, read(map[string]string{"a": "loaded", b: "loaded"}))
	assert.Equal(t, "a", r.Plan.Model)
}
