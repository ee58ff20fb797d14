//go:generate go tool mdatagen metadata.yaml

// Package filestorageextension is contrib's file storage, which also holds the exporters' queues and outlives damage.
package filestorageextension
