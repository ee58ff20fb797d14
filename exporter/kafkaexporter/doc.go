//go:generate go tool mdatagen metadata.yaml

// Package kafkaexporter is contrib's Kafka exporter, with a queue that loses no spans.
package kafkaexporter
