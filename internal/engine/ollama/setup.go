package ollama

import (
	"regexp"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var setup = engine.Setup{
	Probe:  engine.Probe{Path: "/", Body: regexp.MustCompile(`^Ollama is running`)},
	Phases: []phase.Kind{phase.Load, phase.Queue, phase.Prefill, phase.Decode},
	Limit:  "the full split only on /api/chat and /api/generate",
}
