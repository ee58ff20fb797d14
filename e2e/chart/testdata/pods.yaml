# For each recipe, pods as its project makes them. The annotation "want" lists the ports to scrape.
llm-d:
  # llm-d/llm-d, guides/recipes/modelserver/base/single-host/default
  - metadata: {name: decode, labels: {llm-d.ai/role: decode}, annotations: {want: "8000"}}
    spec: {containers: [{name: modelserver, ports: [{name: modelserver, containerPort: 8000}]}]}
  # guides/wide-ep-lws/experimental-dp-aware, with two of its eight ranks
  - metadata:
      name: wide-ep
      labels: {llm-d.ai/role: decode, llm-d.ai/inference-serving: "true", leaderworkerset.sigs.k8s.io/worker-index: "1"}
      annotations: {want: 8200 8201}
    spec:
      initContainers:
        - {name: routing-proxy, restartPolicy: Always, ports: [{name: rank0, containerPort: 8000}, {name: rank1, containerPort: 8001}]}
      containers:
        - name: vllm
          ports: [{name: rank0, containerPort: 8200}, {name: rank1, containerPort: 8201}, {name: supervisor, containerPort: 8208}]
          readinessProbe: {httpGet: {path: /readyz, port: supervisor}}
          resources: {limits: {nvidia.com/gpu: "2"}}
kserve:
  # kserve/kserve, pkg/controller/v1alpha2/llmisvc
  - metadata:
      name: workload
      labels: {app.kubernetes.io/part-of: llminferenceservice, app.kubernetes.io/component: llminferenceservice-workload, llm-d.ai/role: both}
      annotations: {want: "8000"}
    spec: {containers: [{name: main, ports: [{containerPort: 8000}]}]}
  - metadata:
      name: worker
      labels:
        app.kubernetes.io/part-of: llminferenceservice
        app.kubernetes.io/component: llminferenceservice-workload-worker
        leaderworkerset.sigs.k8s.io/worker-index: "1"
      annotations: {want: "8000?"} # only if it answers
    spec: {containers: [{name: main, ports: [{containerPort: 8000}]}]}
  - metadata:
      name: scheduler
      labels: {app.kubernetes.io/part-of: llminferenceservice, app.kubernetes.io/component: llminferenceservice-router-scheduler}
    spec: {containers: [{name: main, ports: [{name: metrics, containerPort: 9090}]}]}
production-stack:
  # vllm-project/production-stack, helm/templates
  - metadata:
      name: engine
      labels: {app.kubernetes.io/component: serving-engine, app.kubernetes.io/part-of: vllm-stack}
      annotations: {want: "8000"}
    spec:
      containers:
        - name: vllm
          ports: [{name: container-port, containerPort: 8000}, {name: zmq-port, containerPort: 55555}, {name: ucx-port, containerPort: 9999}]
  - metadata: {name: router, labels: {app.kubernetes.io/component: router, app.kubernetes.io/part-of: vllm-stack}}
    spec: {containers: [{name: router, ports: [{containerPort: 8000}]}]}
dynamo:
  # ai-dynamo/dynamo, the operator's constants
  - metadata: {name: frontend, labels: {nvidia.com/dynamo-component-type: frontend}, annotations: {want: "8000"}}
    spec: {containers: [{name: main, ports: [{name: http, containerPort: 8000}]}]}
  - metadata: {name: worker, labels: {nvidia.com/dynamo-component-type: worker}, annotations: {want: "9090"}}
    spec: {containers: [{name: main, ports: [{name: system, containerPort: 9090}, {name: nixl, containerPort: 19090}]}]}
  - metadata: {name: planner, labels: {nvidia.com/dynamo-component-type: planner}}
    spec: {containers: [{name: main, ports: [{name: metrics, containerPort: 9085}]}]}
