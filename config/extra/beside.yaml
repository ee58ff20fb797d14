# Moves a config's ports, so that it can run beside another collector:
#
#   make run BESIDE=2
#
# gives this as a second --config, and puts the digit, from 2 to 5, first in each port.
receivers:
  inference:
    otlp:
      protocols:
        grpc: {endpoint: "localhost:${env:PHASETREE_BESIDE:-2}4317"}
        http: {endpoint: "localhost:${env:PHASETREE_BESIDE:-2}4318"}
  inference_proxy: {endpoint: "localhost:${env:PHASETREE_BESIDE:-2}1435"}

exporters:
  prometheus: {endpoint: "localhost:${env:PHASETREE_BESIDE:-2}8889"}

extensions:
  health_check: {endpoint: "localhost:${env:PHASETREE_BESIDE:-2}3133"}

service:
  telemetry:
    metrics: # the collector's own, otherwise on port 8888
      readers:
        - pull:
            exporter:
              prometheus:
                host: localhost
                port: ${yaml:${env:PHASETREE_BESIDE:-2}8888}
                without_scope_info: true
                without_type_suffix: true
                without_units: true
