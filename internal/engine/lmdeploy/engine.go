// Package lmdeploy holds what we know of LMDeploy.
package lmdeploy

import "github.com/phasetree/phasetree/internal/engine"

// Name is the value of phasetree.engine.
const Name = "lmdeploy"

// Engine describes LMDeploy.
var Engine = engine.Engine{
	Name:    Name,
	Title:   "LMDeploy",
	Metrics: &metrics,
	Replies: &replies,
	Setup:   &setup,
}
