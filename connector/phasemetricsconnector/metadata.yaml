display_name: Phase Metrics Connector
type: phase_metrics
github_project: phasetree/phasetree

status:
  class: connector
  disable_codecov_badge: true
  stability:
    alpha: [traces_to_metrics]

telemetry:
  metrics:
    connector_phase_metrics_overflow:
      enabled: true
      stability: alpha
      description: Requests counted in the overflow series because max_series was reached.
      unit: "{request}"
      sum: {async: true, value_type: int, monotonic: true}
    connector_phase_metrics_repeats:
      enabled: true
      stability: alpha
      description: Requests that had been counted before.
      unit: "{request}"
      sum: {async: true, value_type: int, monotonic: true}
    connector_phase_metrics_series:
      enabled: true
      stability: alpha
      description: Series being kept.
      unit: "{series}"
      gauge: {async: true, value_type: int}
