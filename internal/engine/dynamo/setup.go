package dynamo

import (
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
)

var setup = engine.Setup{
	Probe:   engine.OwnedBy("nvidia"),
	Metrics: "leave DYN_METRICS_PREFIX unset; for a worker, set DYN_SYSTEM_PORT and give that port",
	Phases:  []phase.Kind{phase.Queue, phase.Prefill, phase.KVTransfer, phase.QueueOrTransfer, phase.Decode},
	Limit:   "from the frontend, so prefill holds the worker's own queue; kv_transfer and queue_or_transfer are estimates",
	Tracing: []string{
		"OTEL_EXPORT_ENABLED=1 OTEL_EXPORTER_OTLP_ENDPOINT=http://" + engine.CollectorHost + ":4317 in the frontend's environment",
	},
	Naming: "OTEL_SERVICE_NAME=" + engine.TargetName + " in the frontend's environment",
}
