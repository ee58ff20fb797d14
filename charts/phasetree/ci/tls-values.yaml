# TLS and tokens from Secrets: from senders, to the engines' pages, and to the backend.
image: registry.example.com/phasetree:0.1.0-dev
engines:
  selector: app=vllm
  caSecret: engines-ca
  tokenSecret: engines-token
otlp:
  tlsSecret: phasetree-tls
  clientCASecret: senders-ca
  tokenSecret: senders-token
traces:
  endpoint: https://tempo.tracing:4317
  headers: {X-Scope-OrgID: inference}
  caSecret: backend-ca
  clientCertSecret: backend-client
  tokenSecret: backend-token
