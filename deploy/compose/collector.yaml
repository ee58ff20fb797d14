extensions:
  otlp_gate: {memory_limit_mib: 920}
  file_storage:
    directory: /var/lib/phasetree

receivers:
  inference:
    otlp:
      protocols:
        grpc: {endpoint: "0.0.0.0:4317", middlewares: [{id: otlp_gate}]}
        http: {endpoint: "0.0.0.0:4318", middlewares: [{id: otlp_gate}]}
    native_metrics: false
    targets:
      # Docker hides a sender's address, so the engine must name itself:
      # OTEL_RESOURCE_ATTRIBUTES=phasetree.instance=engine
      - endpoint: ${env:ENGINE}
        name: engine

processors:
  memory_limiter: {check_interval: 250ms, limit_mib: 920, spike_limit_mib: 150}
  phasetree: {storage: file_storage} # running requests keep their phases across a restart

connectors:
  phase_metrics: {}

exporters:
  otlp_grpc:
    endpoint: jaeger:4317
    tls: {insecure: true}
    retry_on_failure: {max_elapsed_time: 0}
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 1000000000
      batch: {sizer: bytes, flush_timeout: 200ms, min_size: 500000, max_size: 4000000}
  prometheus:
    endpoint: 0.0.0.0:8889
    enable_open_metrics: true # for exemplars
    without_scope_info: true
    # No reader can hold up a stop.
    read_header_timeout: 2s
    read_timeout: 2s
    middlewares: [{id: otlp_gate}]

service:
  extensions: [otlp_gate, file_storage]
  pipelines:
    traces:
      receivers: [inference]
      processors: [memory_limiter, phasetree]
      exporters: [otlp_grpc, phase_metrics]
    metrics:
      receivers: [inference, phase_metrics]
      processors: [memory_limiter]
      exporters: [prometheus]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus: {host: 0.0.0.0, port: 8888, without_scope_info: true, without_type_suffix: true, without_units: true}
