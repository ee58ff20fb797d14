display_name: Prometheus Remote Write Exporter
type: prometheus_remote_write
deprecated_type: prometheusremotewrite
github_project: phasetree/phasetree

status:
  class: exporter
  disable_codecov_badge: true
  stability:
    alpha: [metrics]

tests:
  skip_lifecycle: true # its own test starts and stops it
