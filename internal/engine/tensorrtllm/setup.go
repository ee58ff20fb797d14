package tensorrtllm

import (
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
)

const needsPerfMetrics = "return_perf_metrics: true in the file given to --extra_llm_api_options"

var setup = engine.Setup{
	Probe:   engine.OwnedBy("tensorrt_llm"),
	Metrics: needsPerfMetrics,
	Phases:  []phase.Kind{phase.Queue, phase.Prefill, phase.KVTransfer, phase.Decode},
	Limit:   "kv_transfer only on a generation worker",
	Tracing: []string{
		"--otlp_traces_endpoint http://" + engine.CollectorHost + ":4317",
		needsPerfMetrics,
		"pip install opentelemetry-sdk opentelemetry-exporter-otlp",
	},
}
