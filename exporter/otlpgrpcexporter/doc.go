//go:generate go tool mdatagen metadata.yaml

// Package otlpgrpcexporter is the Collector's OTLP/gRPC exporter, with a queue that loses no spans.
package otlpgrpcexporter
