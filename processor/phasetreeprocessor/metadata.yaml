display_name: Phase Tree Processor
type: phasetree
github_project: phasetree/phasetree

status:
  class: processor
  disable_codecov_badge: true
  stability:
    alpha: [traces]

attributes:
  engine:
    description: The engine, as in phasetree.engine.
    type: string
  eviction_reason:
    name_override: reason
    description: Why state was given up. With wait_cut_short a request got its phases early, from the spans that had come. With causes_not_sought it found no room to await its causes.
    type: string
    enum: [capacity, expired, wait_cut_short, causes_not_sought]
  phase:
    description: The phase, as in phasetree.phase.
    type: string
  skip_reason:
    name_override: reason
    description: Why no phase was made.
    type: string
    enum: [missing_duration, invalid_duration, duration_too_large, spans_missing, malformed_span]

telemetry:
  metrics:
    processor_phasetree_detail_dropped:
      enabled: true
      stability: alpha
      description: Encoded size of the spans that engine_detail left out.
      unit: By
      attributes: [engine]
      sum: {async: true, value_type: int, monotonic: true}
    processor_phasetree_evictions:
      enabled: true
      stability: alpha
      description: Entries of state given up before their request was complete.
      unit: "{entry}"
      attributes: [engine, eviction_reason]
      sum: {async: true, value_type: int, monotonic: true}
    processor_phasetree_late_dropped:
      enabled: true
      stability: alpha
      description: Requests whose late phases the next consumer never accepted.
      unit: "{request}"
      attributes: [engine]
      sum: {async: true, value_type: int, monotonic: true}
    processor_phasetree_phases:
      enabled: true
      stability: alpha
      description: Phase spans made and accepted by the next consumer.
      unit: "{span}"
      attributes: [engine, phase]
      sum: {async: true, value_type: int, monotonic: true}
    processor_phasetree_requests:
      enabled: true
      stability: alpha
      description: Request spans recognised.
      unit: "{request}"
      attributes: [engine]
      sum: {async: true, value_type: int, monotonic: true}
    processor_phasetree_skips:
      enabled: true
      stability: alpha
      description: Phases that could not be made.
      unit: "{phase}"
      attributes: [engine, skip_reason]
      sum: {async: true, value_type: int, monotonic: true}
    processor_phasetree_state_entries:
      enabled: true
      stability: alpha
      description: Entries of state held for phases to come.
      unit: "{entry}"
      gauge: {async: true, value_type: int}
