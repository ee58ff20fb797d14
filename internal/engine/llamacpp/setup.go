package llamacpp

import (
	"regexp"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var setup = engine.Setup{
	Probe: engine.Probe{Server: "llama.cpp"},
	Fronts: []engine.Front{{
		Probe: engine.Probe{Path: "/props", Body: regexp.MustCompile(`"role":\s*"router"`)},
		Title: "llama.cpp in router mode",
		Page:  "one for each model, if started with --metrics: /metrics?model=NAME&autoload=false; keep autoload=false, or a scrape loads the model",
	}},
	Metrics: "start it with --metrics",
	Phases:  []phase.Kind{phase.Queue, phase.Prefill, phase.Decode},
	Limit:   "the full split only where the reply has timings",
}
