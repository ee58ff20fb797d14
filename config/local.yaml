# One engine on this machine, and no backend: requests are drawn in the terminal.
# Metrics are at http://localhost:8889/metrics.
receivers:
  inference:
    otlp:
      protocols:
        grpc: {endpoint: "localhost:4317", middlewares: [{id: otlp_gate}]}
        http: {endpoint: "localhost:4318", middlewares: [{id: otlp_gate}]}
    targets:
      # Its metrics page gives the model's name, which vLLM's spans lack.
      - endpoint: ${env:PHASETREE_ENGINE:-http://localhost:8000}

processors:
  memory_limiter: {check_interval: 250ms, limit_mib: "${env:PHASETREE_MEMORY_MIB:-1024}"}
  phasetree: {}

connectors:
  phase_metrics: {}

exporters:
  waterfall: {}
  prometheus:
    endpoint: localhost:8889
    enable_open_metrics: true # for exemplars
    # No reader can hold up a stop.
    read_header_timeout: 2s
    read_timeout: 2s
    middlewares: [{id: otlp_gate}]

extensions:
  startup_summary: {}
  otlp_gate: {memory_limit_mib: "${env:PHASETREE_MEMORY_MIB:-1024}"}
  health_check: {endpoint: "localhost:13133"}

service:
  extensions: [startup_summary, otlp_gate, health_check]
  telemetry:
    logs: {disable_zap_resource: true, disable_caller: true, disable_stacktrace: true}
  pipelines:
    traces:
      receivers: [inference]
      processors: [memory_limiter, phasetree]
      exporters: [waterfall, phase_metrics]
    metrics:
      receivers: [inference, phase_metrics]
      processors: [memory_limiter]
      exporters: [prometheus]
