display_name: Kafka Receiver
type: kafka
github_project: phasetree/phasetree

status:
  class: receiver
  disable_codecov_badge: true
  stability:
    alpha: [traces, metrics, logs, profiles]

tests:
  skip_lifecycle: true # internal/delivery/topic tests it, against a broker
