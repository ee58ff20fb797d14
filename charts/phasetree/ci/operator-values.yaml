# With the Prometheus Operator and Grafana's dashboard sidecar, as kube-prometheus-stack installs them.
image: registry.example.com/phasetree:0.1.0-dev
engines:
  selector: app=vllm
traces:
  endpoint: http://jaeger.tracing:4317
serviceMonitor:
  enabled: true
  labels: {release: kube-prometheus-stack}
alerts:
  enabled: true
  labels: {release: kube-prometheus-stack}
  thresholds: {PhasetreeSlowFirstToken: 4.5}
  disabled: [PhasetreeTracingOff]
dashboard:
  enabled: true
