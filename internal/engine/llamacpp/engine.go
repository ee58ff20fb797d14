// Package llamacpp holds what we know of llama.cpp's server.
package llamacpp

import "github.com/phasetree/phasetree/internal/engine"

// Name is the value of phasetree.engine.
const Name = "llama_cpp"

// Engine describes llama.cpp.
var Engine = engine.Engine{
	Name:    Name,
	Title:   "llama.cpp",
	Metrics: &metrics,
	Replies: &replies,
	Setup:   &setup,
	Causes:  causes,

	QueuesOnlyForSlots: true,
}
