package inferencereceiver

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer/consumertest"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func loadConfig(t *testing.T, entry string) *Config {
	t.Helper()
	cfg, _ := testbed.LoadConfig(t, NewFactory(), entry) // Each test validates for itself.
	return cfg.(*Config)
}

func TestDefaults(t *testing.T) {
	cfg := loadConfig(t, "inference")
	require.NoError(t, confmap.Validate(cfg))
	assert.False(t, cfg.Kubernetes.HasValue())
	assert.Equal(t, 10*time.Second, cfg.timeout())
	cfg.CollectionInterval = time.Second
	assert.Equal(t, time.Second, cfg.timeout())

	assert.Nil(t, (&inferenceReceiver{cfg: cfg, metrics: consumertest.NewNop()}).otlpConfig(), "scraping alone opens no port")
	protocols := (&inferenceReceiver{cfg: cfg, traces: consumertest.NewNop()}).otlpConfig().Protocols
	assert.Equal(t, "localhost:4317", protocols.GRPC.Get().NetAddr.Endpoint)
	assert.Equal(t, "localhost:4318", protocols.HTTP.Get().ServerConfig.NetAddr.Endpoint)

	assert.True(t, loadConfig(t, "inference/all_pods").Kubernetes.HasValue())
}

func TestFullConfig(t *testing.T) {
	cfg := loadConfig(t, "inference/full")
	require.NoError(t, confmap.Validate(cfg))
	assert.Equal(t, []TargetConfig{{Endpoint: "http://10.0.0.7:8000", Name: "chat-0", Engine: "vllm", Model: "llama", Role: "decode"}}, cfg.Targets)
	assert.Equal(t, &KubernetesConfig{Namespaces: []string{"llm"}, Selector: "app in (vllm, sglang)", Port: 8200}, cfg.Kubernetes.Get())
	assert.Equal(t, ShardConfig{Index: 1, Count: 2}, cfg.Shard)
	assert.Equal(t, 2*time.Second, cfg.timeout())
	assert.False(t, (&inferenceReceiver{cfg: cfg, traces: consumertest.NewNop()}).otlpConfig().Protocols.GRPC.HasValue())
}

func TestEveryFaultIsReported(t *testing.T) {
	err := confmap.Validate(loadConfig(t, "inference/bad"))
	for _, want := range []string{
		"at least one protocol", "collection_interval is 0s", "endpoint must be an http or https address",
		`engine is "vlm", but must be one of vllm, sglang`, `role is "both"`, "use the inference_proxy receiver",
		`targets 2 and 3 are both called "localhost:8000"`, `namespaces has "Not_One"`, `selector is "a b"`, "port is 70000",
		"index is 2 and count is 2", "scrape::endpoint", "scrape::timeout is 1s", "scrape::compression", "max_page_bytes is 0", "max_series is -1",
	} {
		assert.ErrorContains(t, err, want)
	}
}
