package dynamoconnector

import "github.com/phasetree/phasetree/internal/engine/dynamo"

// Config is the connector's configuration.
type Config struct {
	// Backend is the workers' engine: vllm, sglang or tensorrt_llm. It decides
	// what a record's transfer time means; unset, no transfer is claimed.
	Backend dynamo.Backend `mapstructure:"backend"`
}
