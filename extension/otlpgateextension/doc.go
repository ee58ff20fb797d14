//go:generate go tool mdatagen metadata.yaml

// Package otlpgateextension is a middleware that bounds the memory and the time
// that OTLP senders can take.
package otlpgateextension
