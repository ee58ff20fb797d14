//go:generate go tool mdatagen metadata.yaml

// Package otlphttpexporter is the Collector's OTLP/HTTP exporter, with a queue that loses no spans.
package otlphttpexporter
