package dynamo

import (
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var setup = engine.Setup{
	Probe:   engine.OwnedBy("nvidia"),
	Metrics: "leave DYN_METRICS_PREFIX unset; for a worker, set DYN_SYSTEM_PORT and give that port",
	Phases:  []phase.Kind{phase.Queue, phase.Prefill, phase.KVTransfer, phase.Decode},
	Limit:   "from the frontend's request records, through the dynamo connector; kv_transfer is an upper bound",
	Tracing: []string{
		"--router-mode kv on the frontend",
		"DYN_REQUEST_TRACE=1 DYN_REQUEST_TRACE_SINKS=otel OTEL_EXPORTER_OTLP_ENDPOINT=http://" + engine.CollectorHost + ":4317 in its environment",
	},
}
