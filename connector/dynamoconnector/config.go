package dynamoconnector

import "github.com/phasetree/phasetree/internal/engine/dynamo"

// Config is the connector's configuration.
type Config struct {
	// Backend is the workers' engine: vllm, sglang or tensorrt_llm. It decides
	// where the decode worker's wait lies in a request that has a record and no span.
	Backend dynamo.Backend `mapstructure:"backend"`
}
