# Through Kafka, for servers that span several nodes or sit behind a mesh.
image: registry.example.com/phasetree:0.1.0-dev
engines:
  selector: app in (triton, tgi, sglang)
traces:
  endpoint: http://jaeger.tracing:4317
kafka:
  brokers: [kafka-0.kafka:9093, kafka-1.kafka:9093]
  tls: true
  caSecret: kafka-ca
  saslSecret: kafka-user
