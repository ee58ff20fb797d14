package phasetreeprocessor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/engine/triton"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestConfig(t *testing.T) {
	cfg, err := testbed.LoadConfig(t, NewFactory(), "phasetree")
	require.NoError(t, err)
	assert.Equal(t, &Config{Wait: 10 * time.Second, Causes: true, EngineDetail: EngineDetailKeep}, cfg)

	cfg, err = testbed.LoadConfig(t, NewFactory(), "phasetree/all")
	require.NoError(t, err)
	assert.Equal(t, &Config{
		Wait: 2 * time.Second, Causes: true, EngineDetail: EngineDetailDrop, KeepContent: true,
		CopyAttributes: []string{"tenant"}, SkipEngines: []string{"vllm"}, Engines: all.Options{Triton: triton.Options{LLMModels: []string{"tensorrt_llm"}}},
	}, cfg)

	_, err = testbed.LoadConfig(t, NewFactory(), "phasetree/bad")
	for _, want := range []string{"'wait' is 0s", "keep or drop", "would multiply", "one of vllm, sglang", "'llm_models' holds an empty"} {
		require.ErrorContains(t, err, want)
	}
}
