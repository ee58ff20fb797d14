//go:generate go tool mdatagen metadata.yaml

// Package inferenceproxyreceiver passes requests to an inference server that has
// no tracing, and makes their spans, phases and metrics from its replies.
package inferenceproxyreceiver
