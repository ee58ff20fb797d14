# Ollama with the proxy on its usual port, so that no client changes. Traces go
# to the gateway. Prometheus scrapes the sidecar's metrics port, with
# honor_labels. Keep these pods out of the gateway's selector: Ollama has no
# metrics page.
#
# Set the image, the gateway's address and allowed_hosts, then kubectl apply.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ollama-phasetree
data:
  config.yaml: |
    extensions:
      otlp_gate: {memory_limit_mib: 180}
      file_storage:
        directory: /var/lib/phasetree
    receivers:
      inference_proxy:
        endpoint: 0.0.0.0:11434
        upstream: http://127.0.0.1:11435
        engine: ollama
        name: ${env:POD_NAME}
        # Every name by which clients call the Service.
        allowed_hosts:
          - ollama
          - ollama.${env:POD_NAMESPACE}
          - ollama.${env:POD_NAMESPACE}.svc
    connectors:
      phase_metrics: {}
    exporters:
      otlp_grpc:
        endpoint: phasetree.observability.svc:4317
        tls: {insecure: true}
        retry_on_failure: {max_elapsed_time: 0}
        sending_queue:
          storage: file_storage
          sizer: bytes
          queue_size: 75000000
          batch: {sizer: bytes, flush_timeout: 200ms, min_size: 500000, max_size: 4000000}
      prometheus:
        endpoint: 0.0.0.0:8889
        without_scope_info: true
        # No reader can hold up a stop.
        read_header_timeout: 2s
        read_timeout: 2s
        middlewares: [{id: otlp_gate}]
    service:
      extensions: [otlp_gate, file_storage]
      pipelines:
        traces: {receivers: [inference_proxy], exporters: [otlp_grpc, phase_metrics]}
        metrics: {receivers: [inference_proxy, phase_metrics], exporters: [prometheus]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ollama
spec:
  selector:
    matchLabels: {app: ollama}
  template:
    metadata:
      labels: {app: ollama}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 90
      securityContext: {fsGroup: 65532}
      # Ollama is the one declared as a sidecar, so that it stops last and the
      # proxy can let running streams finish.
      initContainers:
        - name: ollama
          image: ollama/ollama
          restartPolicy: Always
          env:
            - {name: OLLAMA_HOST, value: "127.0.0.1:11435"}
          volumeMounts:
            - {name: models, mountPath: /root/.ollama}
      containers:
        - name: proxy
          image: registry.example.com/phasetree:0.1.0-dev
          args: [--config=/etc/phasetree/config.yaml]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - {name: GOGC, value: "400"}
            - {name: GOMEMLIMIT, value: 180MiB}
          ports:
            - {name: http, containerPort: 11434}
            - {name: metrics, containerPort: 8889}
          # Through the proxy to Ollama, so it needs both.
          readinessProbe:
            httpGet:
              path: /api/version
              port: http
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/phasetree, readOnly: true}
            - {name: queue, mountPath: /var/lib/phasetree}
      volumes:
        - name: config
          configMap: {name: ollama-phasetree}
        - name: queue
          emptyDir: {sizeLimit: 256Mi}
        - name: models # a PersistentVolumeClaim keeps them
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: ollama
spec:
  selector: {app: ollama}
  ports:
    - {name: http, port: 11434, targetPort: http}
