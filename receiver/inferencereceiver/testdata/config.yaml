inference:
inference/full:
  otlp: {protocols: {http: {endpoint: "localhost:14318"}}}
  collection_interval: 5s
  native_metrics: false
  targets:
    - {endpoint: "http://10.0.0.7:8000", name: chat-0, engine: vllm, model: llama, role: decode}
  kubernetes: {namespaces: [llm], selector: "app in (vllm, sglang)", port: 8200}
  shard: {index: 1, count: 2}
  scrape: {timeout: 2s}
  max_page_bytes: 1000
  max_series: 10
inference/all_pods:
  kubernetes:
inference/bad:
  otlp: {protocols: {}}
  collection_interval: 0s
  targets:
    - {endpoint: "grpc://host:1", engine: vlm, role: both}
    - {endpoint: "localhost:11434", engine: ollama}
    - {endpoint: "localhost:8000/a"}
    - {endpoint: "localhost:8000/b"}
  kubernetes: {namespaces: [Not_One], selector: "a b", port: 70000}
  shard: {index: 2, count: 2}
  scrape: {endpoint: "http://localhost:8000", timeout: 1s, compression: gzip}
  max_page_bytes: 0
  max_series: -1
