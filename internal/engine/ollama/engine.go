// Package ollama holds what we know of Ollama.
package ollama

import "github.com/phasetree/phasetree/internal/engine"

// Name is the value of phasetree.engine.
const Name = "ollama"

// Engine describes Ollama.
var Engine = engine.Engine{
	Name:    Name,
	Title:   "Ollama",
	Replies: &replies,
	Setup:   &setup,
	Causes:  causes,

	QueuesOnlyForSlots: true,
}
