package sglang

import (
	"regexp"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
)

const behindRouter = "none: the metrics and phases are those of the servers behind it, so make them the collector's targets"

var setup = engine.Setup{
	Probe: engine.OwnedBy("sglang"),
	Fronts: []engine.Front{
		{
			Probe: engine.Probe{Path: engine.WorkersPath, Body: regexp.MustCompile(`"regular_count"`)},
			Title: "a router", Page: behindRouter, Remote: true, Servers: engine.WorkersIn,
		},
		{
			Probe: engine.Probe{Path: "/metrics", Body: regexp.MustCompile(`(?m)^smg_`)},
			Title: "the metrics port of SGLang's router", Page: behindRouter, Remote: true,
		},
	},
	Metrics: "start it with --enable-metrics",
	Phases:  []phase.Kind{phase.Queue, phase.Prefill, phase.KVWait, phase.KVTransfer, phase.Decode},
	Limit:   "kv_transfer only on a prefill server, kv_wait only on a decode server",
	Tracing: []string{
		"pip install 'sglang[tracing]'",
		"--enable-trace --otlp-traces-endpoint " + engine.CollectorHost + ":4317",
		"SGLANG_TRACE_LEVEL=1 in its environment, which leaves out a span per token",
		"unset SGLANG_RUST_SERVER: the Rust front end has no tracing, and does not start with those flags",
	},
	Traced:   engine.Probe{Path: "/server_info", Body: regexp.MustCompile(`"enable_trace":\s*true`)},
	Untraced: engine.Probe{Path: "/server_info", Body: regexp.MustCompile(`"enable_trace":\s*false`)},
	WarmUps:  1,
}
