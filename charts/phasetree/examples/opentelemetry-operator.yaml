# phasetree under the OpenTelemetry Operator, in the namespace llm, in place of
# the chart. Engines send to phasetree-collector.llm.svc. That Service has no
# affinity, so keep to one replica; for more, use the chart.
apiVersion: v1
kind: ServiceAccount
metadata: {name: phasetree, namespace: llm}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: phasetree, namespace: llm}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: phasetree, namespace: llm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: phasetree}
subjects:
  - {kind: ServiceAccount, name: phasetree, namespace: llm}
---
apiVersion: opentelemetry.io/v1beta1
kind: OpenTelemetryCollector
metadata: {name: phasetree, namespace: llm}
spec:
  mode: statefulset
  replicas: 1
  image: registry.example.com/phasetree:0.1.0-dev
  serviceAccount: phasetree
  resources:
    limits: {memory: 1Gi}
  podSecurityContext: {runAsNonRoot: true, fsGroup: 65532}
  # The Operator cannot find the ports of a receiver that it does not know.
  ports:
    - {name: otlp-grpc, port: 4317, appProtocol: grpc}
    - {name: otlp-http, port: 4318}
  volumeMounts:
    - {name: queue, mountPath: /var/lib/phasetree}
  volumeClaimTemplates:
    - metadata: {name: queue}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi}
  config:
    extensions:
      otlp_gate: {memory_limit_mib: 920}
      health_check: {endpoint: "0.0.0.0:13133"}
      file_storage: {directory: /var/lib/phasetree}
    receivers:
      inference:
        otlp:
          protocols:
            grpc: {endpoint: "0.0.0.0:4317", middlewares: [{id: otlp_gate}]}
            http: {endpoint: "0.0.0.0:4318", middlewares: [{id: otlp_gate}]}
        otlp_metrics: false
        native_metrics: false
        kubernetes: {namespaces: [llm], selector: app=vllm}
    processors:
      memory_limiter: {check_interval: 250ms, limit_mib: 920, spike_limit_mib: 150}
      phasetree: {storage: file_storage}
    connectors:
      phase_metrics: {}
    exporters:
      otlp_grpc:
        endpoint: jaeger.tracing:4317
        tls: {insecure: true}
        retry_on_failure: {max_elapsed_time: 0}
        sending_queue:
          storage: file_storage
          sizer: bytes
          queue_size: 1000000000
          batch: {sizer: bytes, flush_timeout: 200ms, min_size: 500000, max_size: 4000000}
      # Scrape this with honorLabels.
      prometheus: {endpoint: "0.0.0.0:8889", enable_open_metrics: true, without_scope_info: true}
    service:
      extensions: [otlp_gate, health_check, file_storage]
      pipelines:
        traces:
          receivers: [inference]
          processors: [memory_limiter, phasetree]
          exporters: [otlp_grpc, phase_metrics]
        metrics:
          receivers: [inference, phase_metrics]
          processors: [memory_limiter]
          exporters: [prometheus]
