package ollama

import (
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var setup = engine.Setup{
	Phases: []phase.Kind{phase.Load, phase.Queue, phase.Prefill, phase.Decode},
	Limit:  "the full split only on /api/chat and /api/generate",
}
