//go:generate go tool mdatagen metadata.yaml

// Package kafkareceiver is contrib's Kafka receiver, made to work with the phasetree processor.
package kafkareceiver
