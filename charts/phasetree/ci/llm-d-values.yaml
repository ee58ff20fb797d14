# llm-d. Its model servers all have this label, and its router and gateway do not.
# Add to each server: --otlp-traces-endpoint http://phasetree.NAMESPACE.svc:4317
image: registry.example.com/phasetree:0.1.0-dev
engines:
  selector: llm-d.ai/role
traces:
  endpoint: http://jaeger.tracing:4317
