display_name: OTLP HTTP Exporter
type: otlp_http
deprecated_type: otlphttp
github_project: phasetree/phasetree

sending_queue:
  support: default

status:
  class: exporter
  disable_codecov_badge: true
  stability:
    alpha: [traces, metrics, logs, profiles]

tests:
  config:
    endpoint: http://127.0.0.1:1
  skip_lifecycle: true # internal/delivery/export tests it, against backends
