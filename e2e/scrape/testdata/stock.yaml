# A collector with the stock Prometheus receiver, which ours must not link.
dist:
  module: example.com/stock
  name: otelcol-stock
  output_path: ./bin/tools/stock-prometheus
receivers:
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/receiver/prometheusreceiver v0.165.0
exporters:
  - gomod: go.opentelemetry.io/collector/exporter/otlphttpexporter v0.165.0
