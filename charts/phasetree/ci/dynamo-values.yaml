# Dynamo's operator, in every namespace. The selector leaves out its planner and endpoint picker.
image: registry.example.com/phasetree:0.1.0-dev
engines:
  selector: nvidia.com/dynamo-component-type in (frontend, worker, prefill, decode)
  allNamespaces: true
traces:
  endpoint: http://jaeger.tracing:4317
dynamo:
  enabled: true
  backend: vllm
