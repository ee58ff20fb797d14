package vllm

import (
	"regexp"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var setup = engine.Setup{
	Probe:   engine.OwnedBy("vllm"),
	Metrics: "start it without --disable-log-stats",
	Always:  metric.RequestsRunning,
	Phases:  []phase.Kind{phase.Queue, phase.Prefill, phase.KVTransfer, phase.QueueOrTransfer, phase.Decode},
	Limit:   "kv_transfer and queue_or_transfer only on a decode server, as estimates",
	Tracing: []string{
		"--otlp-traces-endpoint http://" + engine.CollectorHost + ":4317",
		"unset VLLM_USE_RUST_FRONTEND: the Rust front end has no tracing, and does not start with that flag",
	},
	// The Rust front end declares the series of every KV connector, in use or not.
	Untraced: engine.Probe{Path: "/metrics", Body: regexp.MustCompile(`(?s)# TYPE vllm:hf3fs_.*# TYPE vllm:umbp_|# TYPE vllm:umbp_.*# TYPE vllm:hf3fs_`)},
}
