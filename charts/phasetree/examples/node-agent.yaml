# What an existing OpenTelemetry node agent needs in order to send through
# phasetree; ci/agent-and-gateway-values.yaml is the chart's side. This is a
# config for the contrib collector, not for otelcol-phasetree.
receivers:
  otlp:
    protocols:
      grpc: {endpoint: "${env:MY_POD_IP}:4317"}
      http: {endpoint: "${env:MY_POD_IP}:4318"}

processors:
  # The agent hides the sender's address, so it must write it down as k8s.pod.ip.
  # An agent that already adds k8s.pod.uid, or name and namespace, needs no change.
  k8s_attributes: {passthrough: true}

exporters:
  # The Service itself, with no load balancer that spreads calls: its affinity
  # keeps a node's spans on one replica. Spans of other software pass untouched.
  otlp_grpc/phasetree:
    endpoint: phasetree.observability.svc:4317
    tls: {insecure: true}
    # Well under what one request may hold.
    sending_queue: {sizer: bytes, queue_size: 100000000, batch: {sizer: bytes, flush_timeout: 200ms, min_size: 500000, max_size: 4000000}}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [k8s_attributes]
      exporters: [otlp_grpc/phasetree]
