package tgi

import (
	"regexp"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var setup = engine.Setup{
	Probe:   engine.Probe{Path: "/info", Body: regexp.MustCompile(`"router":\s*"text-generation-router"`)},
	Metrics: "give the address of its API port",
	Phases:  []phase.Kind{phase.Queue, phase.Prefill, phase.Decode, phase.Inference},
	Limit:   "inference stands for prefill and decode when the spans of the tokens are missing",
	Tracing: []string{
		"--otlp-endpoint http://" + engine.CollectorHost + ":4317",
		"leave LOG_LEVEL at info, since warn removes all spans",
	},
	Naming: "--otlp-service-name " + engine.TargetName,
}
