# What a platform team may ask for: identity, policy, labels, a way in, and a hosted backend.
image: registry.example.com/phasetree:0.1.0-dev
cluster: prod-eu
commonLabels: {team: inference}
engines:
  selector: app=vllm
  scheme: https
  serverName: vllm.llm.svc
  caSecret: engines-ca
traces:
  endpoint: https://tempo.example.com/otlp
  protocol: http
  basicAuthSecret: tempo-user
serviceAccount:
  name: tracing
  annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::123456789012:role/tracing"}
service:
  ipFamilyPolicy: PreferDualStack
networkPolicy:
  enabled: true
  senders:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}
ingress: {host: otlp.example.com, className: internal, tlsSecret: otlp-tls}
httpRoute:
  parentRefs: [{name: internal, namespace: ingress}]
serviceMonitor: {enabled: true, kind: PodMonitor}
alerts:
  enabled: true
  ruleLabels: {team: inference}
  runbookURL: https://wiki.example.com/{alert}
dashboard:
  enabled: true
  annotations: {grafana_folder: LLM}
probes:
  liveness: {failureThreshold: 10}
