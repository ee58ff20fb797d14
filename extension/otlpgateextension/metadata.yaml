type: otlp_gate
display_name: OTLP Gate Extension

status:
  class: extension
  stability:
    alpha: [extension]
  disable_codecov_badge: true

attributes:
  reason:
    description: Why the request was refused.
    type: string
    enum: [too_large, malformed, busy, incomplete]

telemetry:
  metrics:
    otlp_gate_refusals:
      enabled: true
      stability: alpha
      description: Requests to stock servers that were refused before they reached a pipeline.
      unit: "{request}"
      attributes: [reason]
      sum: {value_type: int, monotonic: true}
