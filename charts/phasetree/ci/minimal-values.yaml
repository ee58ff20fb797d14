# All that a working gateway needs.
image: registry.example.com/phasetree:0.1.0-dev
engines:
  selector: app=vllm
traces:
  endpoint: http://jaeger.tracing:4317
