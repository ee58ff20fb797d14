# Traces and metrics pushed over OTLP/HTTP, with the engines' own series too.
image: registry.example.com/phasetree:0.1.0-dev
engines:
  selector: app=vllm
traces:
  endpoint: http://tempo.tracing:4318
  protocol: http
metrics:
  mode: otlp
  endpoint: http://prometheus.monitoring:9090/api/v1/otlp
  native: true
