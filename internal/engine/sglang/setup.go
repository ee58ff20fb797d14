package sglang

import (
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var setup = engine.Setup{
	Probe:   engine.OwnedBy("sglang"),
	Metrics: "start it with --enable-metrics",
	Phases:  []phase.Kind{phase.Queue, phase.Prefill, phase.KVTransfer, phase.Decode},
	Limit:   "kv_transfer only on a prefill server; the full split needs release 0.5.10 or later",
	Tracing: []string{
		"--enable-trace --otlp-traces-endpoint " + engine.CollectorHost + ":4317",
		"SGLANG_TRACE_LEVEL=1 in its environment, which leaves out a span per token",
	},
}
