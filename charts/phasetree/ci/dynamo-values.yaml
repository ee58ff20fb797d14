# Dynamo's request records, from every namespace.
image: registry.example.com/phasetree:0.1.0-dev
engines:
  selector: nvidia.com/dynamo-component-type
  allNamespaces: true
traces:
  endpoint: http://jaeger.tracing:4317
dynamo:
  enabled: true
  backend: vllm
