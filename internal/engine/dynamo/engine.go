// Package dynamo holds what we know of NVIDIA's Dynamo.
package dynamo

import "github.com/phasetree/phasetree/internal/engine"

// Name is the value of phasetree.engine.
const Name = "dynamo"

// Engine describes Dynamo.
var Engine = engine.Engine{
	Name:    Name,
	Title:   "Dynamo",
	Spans:   &spans,
	Records: &records,
	Metrics: &metrics,
	Setup:   &setup,

	ClientIDs:      clientIDs,
	NamedByService: true,
	UniqueWorkers:  true,
}
