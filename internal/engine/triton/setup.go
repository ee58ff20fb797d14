package triton

import (
	"regexp"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var setup = engine.Setup{
	Probe:   engine.Probe{Path: "/v2", Body: regexp.MustCompile(`"name":\s*"triton"`)},
	Metrics: "give the address of its metrics port, 8002 by default, and start it without --allow-metrics=false",
	Phases:  []phase.Kind{phase.Queue, phase.Prefill, phase.Decode, phase.Inference},
	Limit:   "prefill and decode for streamed requests, inference for others",
	Tracing: []string{
		"--trace-config mode=opentelemetry --trace-config level=TIMESTAMPS --trace-config rate=1",
		"--trace-config opentelemetry,url=http://" + engine.CollectorHost + ":4318/v1/traces",
	},
}
