//go:generate go tool mdatagen metadata.yaml

// Package phasetreeprocessor gives each LLM inference request the same child
// spans for its queue, prefill, KV transfer and decode, whatever the engine.
package phasetreeprocessor
