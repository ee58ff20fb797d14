# Required: image, traces.endpoint and engines.selector.
# Each ...Secret names a Secret in the release's namespace.

# No image is published. Build one with `make image`, push it, and name it here.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Change this through Helm, never with `kubectl scale` or an autoscaler: the
# replicas share out the targets by this number.
replicas: 2

# The pods to scrape.
engines:
  selector: "" # a label selector, such as "app in (vllm, sglang)"
  namespaces: [] # default: the release's own
  allNamespaces: false # needs a ClusterRole
  port: 0 # of the metrics page; 0 finds it from each pod
  caSecret: "" # key ca.crt
  tokenSecret: "" # key token

# What engines and agents must present to send OTLP.
otlp:
  tlsSecret: "" # keys tls.crt and tls.key
  clientCASecret: "" # key ca.crt; demands a client certificate
  tokenSecret: "" # key token, one token a line

# Where traces go.
traces:
  endpoint: "" # http:// is plain text, https:// is TLS
  protocol: grpc # or http
  headers: {} # the chart keeps their values in a Secret
  caSecret: "" # key ca.crt
  clientCertSecret: "" # keys tls.crt and tls.key
  tokenSecret: "" # key token

metrics:
  mode: scrape # or remoteWrite, or otlp
  intervalSeconds: 15
  # Also pass on the engines' own series. A Prometheus that already scrapes the
  # engines would then count them twice.
  native: false
  # For remoteWrite and otlp; as under traces.
  endpoint: ""
  protocol: http
  headers: {}
  caSecret: ""
  clientCertSecret: ""
  tokenSecret: ""

# Brings a trace's spans to one replica where client-address affinity cannot.
kafka:
  brokers: [] # host:port; none means no Kafka
  topic: phasetree-spans
  group: phasetree
  tls: false
  caSecret: ""
  clientCertSecret: ""
  saslSecret: "" # keys username and password
  saslMechanism: SCRAM-SHA-512

# Takes Dynamo's OTLP logs, which come with its spans. Request records are used, and the rest discarded.
dynamo:
  enabled: false
  backend: "" # vllm, sglang or tensorrt_llm; for disaggregated serving that sends no spans

# Holds acknowledged spans while the backend is away.
queue:
  size: 4Gi
  storageClass: ""
  # false uses an emptyDir, which outlives a crash but not a deleted pod.
  persistent: true

# These two need the Prometheus Operator, and the labels that it selects by.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
  thresholds: {} # by alert name, such as PhasetreeSlowFirstToken: 5
  disabled: [] # alert names

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# The memory limiter, the OTLP gate and GOMEMLIMIT follow limits.memory.
resources:
  requests:
    cpu: 250m
    memory: 1Gi
  limits:
    memory: 1Gi

ports:
  otlpGrpc: 4317
  otlpHttp: 4318
  metrics: 8889
  telemetry: 8888
  health: 13133

# Collector config laid over the chart's: maps merge, lists replace.
extraConfig: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

terminationGracePeriodSeconds: 60
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
