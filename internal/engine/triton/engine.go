// Package triton holds what we know of NVIDIA's Triton Inference Server.
package triton

import "github.com/phasetree/phasetree/internal/engine"

// Name is the value of phasetree.engine.
const Name = "triton"

// Engine describes Triton.
var Engine = engine.Engine{
	Name:    Name,
	Title:   "Triton",
	Spans:   &spans,
	Metrics: &metrics,
	Setup:   &setup,
}
