# Settings of the collector that have no value of their own, on a cluster with no volumes.
image: registry.example.com/phasetree:0.1.0-dev
engines:
  selector: app=vllm
  port: 8000
traces:
  endpoint: http://jaeger.tracing:4317
replicas: 1
queue: {persistent: false, size: 1Gi}
resources:
  requests: {memory: 1.5Gi}
  limits: {memory: 1.5Gi}
extraEnv:
  - {name: TENANT_ATTRIBUTE, value: tenant.id}
extraConfig:
  processors:
    phasetree:
      engine_detail: drop
      copy_attributes: ["${env:TENANT_ATTRIBUTE}"]
    filter/probes:
      trace_conditions: ['span.name == "GET /health"']
  service:
    pipelines:
      traces:
        processors: [memory_limiter, filter/probes, phasetree]
