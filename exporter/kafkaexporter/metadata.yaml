display_name: Kafka Exporter
type: kafka
github_project: phasetree/phasetree

sending_queue:
  support: default

status:
  class: exporter
  disable_codecov_badge: true
  stability:
    alpha: [traces, metrics, logs, profiles]

tests:
  skip_lifecycle: true # internal/delivery/export tests it, against a broker
