package inferenceproxyreceiver

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func loadConfig(t *testing.T, entry string) *Config {
	t.Helper()
	cfg, _ := testbed.LoadConfig(t, NewFactory(), entry) // Each test validates for itself.
	return cfg.(*Config)
}

func TestValidConfig(t *testing.T) {
	require.NoError(t, createDefaultConfig().(*Config).Validate())
	cfg := loadConfig(t, "full")
	require.NoError(t, cfg.Validate())
	assert.Equal(t, &Config{
		Endpoint: "0.0.0.0:8080", Upstream: "http://localhost:8081/", Engine: "llama_cpp", Name: "chat-0",
		AllowedHosts: []string{"chat", "*.example.com", "2001:db8::1"}, CollectionInterval: 5 * time.Second, DrainTimeout: time.Minute,
	}, cfg)
}

func TestFaultsNameTheirRemedy(t *testing.T) {
	for name, want := range map[string]string{
		"no_port":        `endpoint "localhost" must be host:port`,
		"other_scheme":   "must be an http or https address",
		"with_path":      "use http://localhost:11434",
		"with_password":  "Authorization header is passed on",
		"loop":           "different ports",
		"with_key":       "no path or query",
		"unknown_engine": "vllm, sglang, llama_cpp, ollama, lmdeploy, openai_compatible",
		"host_with_port": "no scheme or port",
		"two_faults":     "must be positive\ndrain_timeout",
	} {
		err := loadConfig(t, name).Validate()
		require.ErrorContains(t, err, want, name)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
