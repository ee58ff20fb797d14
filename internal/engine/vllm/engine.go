// Package vllm holds what we know of vLLM.
package vllm

import "github.com/phasetree/phasetree/internal/engine"

// Name is the value of phasetree.engine.
const Name = "vllm"

// Engine describes vLLM.
var Engine = engine.Engine{
	Name:    Name,
	Title:   "vLLM",
	Spans:   &spans,
	Metrics: &metrics,
	Replies: &replies,
	Setup:   &setup,
	Causes:  causes,

	ClientIDs: engine.ClientIDs{Match: madeFrom},
	PythonSDK: true,
}
