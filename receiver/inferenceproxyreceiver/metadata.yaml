type: inference_proxy
display_name: Inference Proxy Receiver

status:
  class: receiver
  stability:
    alpha: [traces, metrics]
  disable_codecov_badge: true

tests:
  config:
    endpoint: localhost:0

attributes:
  engine:
    description: The engine that served the request.
    type: string
  lost:
    description: What was lost, either the request's spans alone or its metrics too.
    type: string
    enum: [spans, all]
  reason:
    description: Why the stated timings were not used.
    type: string
    enum: [invalid_duration, duration_too_large]

telemetry:
  metrics:
    inference_proxy_requests_active:
      enabled: true
      stability: alpha
      description: Generation and embedding calls that have not ended, whether they run or wait.
      unit: "{request}"
      gauge:
        value_type: int
        async: true
    inference_proxy_requests_dropped:
      enabled: true
      stability: alpha
      description: Requests that were served but not reported, because the pipeline was too slow.
      unit: "{request}"
      attributes: [lost]
      sum:
        value_type: int
        monotonic: true
    inference_proxy_timings_skipped:
      enabled: true
      stability: alpha
      description: Timings in replies that could not become phases.
      unit: "{timing}"
      attributes: [engine, reason]
      sum:
        value_type: int
        monotonic: true
