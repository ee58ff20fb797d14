# Metrics pushed by Prometheus remote write.
image: registry.example.com/phasetree:0.1.0-dev
engines:
  selector: app=vllm
traces:
  endpoint: http://jaeger.tracing:4317
metrics:
  mode: remoteWrite
  endpoint: https://mimir.monitoring/api/v1/push
  headers: {X-Scope-OrgID: inference}
  caSecret: mimir-ca
  tokenSecret: mimir-token
