//go:generate go tool mdatagen metadata.yaml

// Package inferencereceiver scrapes inference servers and takes their OTLP
// traces, so that each span learns its pod, model and role.
package inferencereceiver
