# What make demo runs. It opens one port, not a standard one, so that it can run beside a collector.
receivers:
  inference:
    otlp:
      protocols:
        http: {endpoint: "localhost:${env:PHASETREE_DEMO_PORT:-14318}"}

processors:
  phasetree: {}

exporters:
  waterfall: {}

service:
  telemetry:
    logs: {level: error}
    metrics: {level: none}
  pipelines:
    traces:
      receivers: [inference]
      processors: [phasetree]
      exporters: [waterfall]
