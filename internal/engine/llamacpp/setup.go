package llamacpp

import (
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var setup = engine.Setup{
	Probe:   engine.Probe{Server: "llama.cpp"},
	Metrics: "start it with --metrics",
	Phases:  []phase.Kind{phase.Queue, phase.Prefill, phase.Decode},
	Limit:   "the full split only where the reply has timings",
}
