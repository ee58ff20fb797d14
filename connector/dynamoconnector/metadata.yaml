display_name: Dynamo Connector
type: dynamo
github_project: phasetree/phasetree

status:
  class: connector
  disable_codecov_badge: true
  stability:
    alpha: [logs_to_traces]

attributes:
  outcome:
    description: What the log record was.
    type: string
    enum: [request, other_event, no_record, malformed]
  reason:
    description: Why no phase was made.
    type: string
    enum: [missing_duration, invalid_duration, duration_too_large]

telemetry:
  metrics:
    connector_dynamo_records:
      enabled: true
      stability: alpha
      description: Log records read.
      unit: "{record}"
      attributes: [outcome]
      sum: {value_type: int, monotonic: true}
    connector_dynamo_skips:
      enabled: true
      stability: alpha
      description: Phases that could not be made.
      unit: "{phase}"
      attributes: [reason]
      sum: {value_type: int, monotonic: true}
