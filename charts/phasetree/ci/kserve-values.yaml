# KServe's LLMInferenceService. Set its spec.tracing.exporterEndpoint to http://phasetree.NAMESPACE.svc:4317.
# For a plain InferenceService, select serving.kserve.io/inferenceservice,component=predictor.
image: registry.example.com/phasetree:0.1.0-dev
engines:
  selector: app.kubernetes.io/part-of=llminferenceservice,app.kubernetes.io/component in (llminferenceservice-workload, llminferenceservice-workload-prefill, llminferenceservice-workload-leader, llminferenceservice-workload-leader-prefill, llminferenceservice-workload-worker, llminferenceservice-workload-worker-prefill)
  # With TLS on, also set caSecret, or insecureSkipVerify where each service signs its own certificate.
traces:
  endpoint: http://jaeger.tracing:4317
