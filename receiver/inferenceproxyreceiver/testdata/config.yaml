full:
  endpoint: 0.0.0.0:8080
  upstream: http://localhost:8081/
  engine: llama_cpp
  name: chat-0
  allowed_hosts: [chat, "*.example.com", "2001:db8::1"]
  collection_interval: 5s
  drain_timeout: 1m
no_port: {endpoint: localhost}
other_scheme: {upstream: "grpc://localhost:11434?key=hunter2"}
with_key: {upstream: "localhost:11434?key=hunter2"}
with_path: {upstream: "http://localhost:11434/api"}
with_password: {upstream: "http://me:hunter2@localhost:11434"}
loop: {endpoint: "0.0.0.0:11434"}
unknown_engine: {engine: tgi}
host_with_port: {allowed_hosts: ["chat:8080"]}
two_faults: {collection_interval: 0s, drain_timeout: -1s}
