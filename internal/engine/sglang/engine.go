// Package sglang holds what we know of SGLang.
package sglang

import "github.com/phasetree/phasetree/internal/engine"

// Name is the value of phasetree.engine.
const Name = "sglang"

// Engine describes SGLang.
var Engine = engine.Engine{
	Name:               Name,
	Title:              "SGLang",
	Spans:              &spans,
	Metrics:            &metrics,
	Replies:            &replies,
	Setup:              &setup,
	Causes:             causes,
	RecordsPreemptions: true,

	PythonSDK: true,
}
