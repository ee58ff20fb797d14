package vllm

import (
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var setup = engine.Setup{
	Probe:   engine.OwnedBy("vllm"),
	Metrics: "start it without --disable-log-stats",
	Phases:  []phase.Kind{phase.Queue, phase.Prefill, phase.KVTransfer, phase.Decode},
	Limit:   "kv_transfer only on a decode server, as an estimate",
	Tracing: []string{
		"--otlp-traces-endpoint http://" + engine.CollectorHost + ":4317",
		"keep http://, since grpc:// delivers nothing; and do not add --disable-log-stats",
	},
}
