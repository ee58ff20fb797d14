//go:generate go tool mdatagen metadata.yaml

// Package waterfallexporter draws each inference request and its phases on standard output.
package waterfallexporter
