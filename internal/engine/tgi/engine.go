// Package tgi holds what we know of Hugging Face's Text Generation Inference.
package tgi

import "github.com/phasetree/phasetree/internal/engine"

// Name is the value of phasetree.engine.
const Name = "tgi"

// Engine describes TGI.
var Engine = engine.Engine{
	Name:           Name,
	Title:          "TGI",
	NamedByService: true,
	Spans:          &spans,
	Metrics:        &metrics,
	Setup:          &setup,
	Causes:         causes,
}
