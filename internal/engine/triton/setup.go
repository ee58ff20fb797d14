package triton

import (
	"regexp"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
)

const traceSettings = "/v2/trace/setting"

var setup = engine.Setup{
	Fronts: []engine.Front{{
		Probe: engine.Probe{Path: "/v2", Body: regexp.MustCompile(`"name":\s*"triton"`)},
		Title: "the API port of Triton",
		Page:  "on its metrics port, 8002 by default: give that address too, and make it the collector's target",
	}},
	Metrics: "start it without --allow-metrics=false",
	Phases:  []phase.Kind{phase.Queue, phase.Prefill, phase.Decode, phase.Inference},
	Limit:   "prefill and decode for streamed requests, inference for others",
	Tracing: []string{
		"--trace-config mode=opentelemetry --trace-config level=TIMESTAMPS --trace-config rate=1",
		"--trace-config opentelemetry,url=http://" + engine.CollectorHost + ":4318/v1/traces",
		"start it as tritonserver: its OpenAI front end has no such options",
	},
	Traced:   engine.Probe{Path: traceSettings, Body: regexp.MustCompile(`"trace_mode":\s*"opentelemetry"`)},
	Untraced: engine.Probe{Path: traceSettings, Body: regexp.MustCompile(`"trace_level":\s*\["OFF"\]|"trace_mode":\s*"triton"`)},
}
