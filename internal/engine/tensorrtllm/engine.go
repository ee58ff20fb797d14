// Package tensorrtllm holds what we know of TensorRT-LLM's own server, trtllm-serve.
package tensorrtllm

import "github.com/phasetree/phasetree/internal/engine"

// Name is the value of phasetree.engine.
const Name = "tensorrt_llm"

// Engine describes TensorRT-LLM.
var Engine = engine.Engine{
	Name:    Name,
	Title:   "TensorRT-LLM",
	Spans:   &spans,
	Metrics: &metrics,
	Setup:   &setup,
	Causes:  causes,

	PythonSDK: true,
}
