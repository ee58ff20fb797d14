package lmdeploy

import (
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var setup = engine.Setup{
	Probe:   engine.OwnedBy("lmdeploy"),
	Metrics: "start it without --disable-metrics; before release 0.11.0, with --enable-metrics",
	Phases:  []phase.Kind{phase.Prefill, phase.Decode},
	Limit:   "only for streamed requests, and prefill includes the queue",
}
