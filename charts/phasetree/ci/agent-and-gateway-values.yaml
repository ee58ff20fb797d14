# Between an existing node agent and an existing gateway. examples/node-agent.yaml is the agent's side.
image: registry.example.com/phasetree:0.1.0-dev
replicas: 3
engines:
  selector: llm-d.ai/role
  namespaces: [chat, search]
traces:
  endpoint: http://otel-gateway.observability:4317
metrics:
  mode: otlp
  endpoint: http://otel-gateway.observability:4317
  protocol: grpc
networkPolicy:
  enabled: true
  senders:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: observability}}
