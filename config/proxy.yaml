# Waterfalls and metrics for Ollama, llama.cpp, LMDeploy, or any other
# OpenAI-compatible server that sends no traces, such as a vLLM or SGLang with
# tracing off. Clients call the proxy in place of the engine.
receivers:
  inference_proxy:
    endpoint: ${env:PHASETREE_PROXY_ENDPOINT:-localhost:11435}
    upstream: ${env:PHASETREE_UPSTREAM:-http://localhost:11434}

processors:
  phasetree: {} # says why a request was slow

connectors:
  phase_metrics: {}

exporters:
  waterfall: {}
  prometheus:
    endpoint: ${env:PHASETREE_METRICS_ENDPOINT:-localhost:8889}
    enable_open_metrics: true # for exemplars
    # No reader can hold up a stop.
    read_header_timeout: 2s
    read_timeout: 2s
    middlewares: [{id: otlp_gate}]

extensions:
  startup_summary: {}
  otlp_gate: {}

service:
  extensions: [startup_summary, otlp_gate]
  telemetry:
    logs: {disable_zap_resource: true, disable_caller: true, disable_stacktrace: true}
  pipelines:
    traces:
      receivers: [inference_proxy]
      processors: [phasetree]
      exporters: [waterfall]
    # Apart, so that a second config can replace the exporters above.
    traces/phase_metrics:
      receivers: [inference_proxy]
      processors: [phasetree]
      exporters: [phase_metrics]
    metrics:
      receivers: [inference_proxy, phase_metrics]
      exporters: [prometheus]
