# vLLM's production stack. The selector leaves out its router and cache server.
# Add to each model's vllmConfig.extraArgs: --otlp-traces-endpoint=http://phasetree.NAMESPACE.svc:4317
image: registry.example.com/phasetree:0.1.0-dev
engines:
  selector: app.kubernetes.io/component=serving-engine
traces:
  endpoint: http://jaeger.tracing:4317
