//go:generate go tool mdatagen metadata.yaml

// Package prometheusremotewriteexporter is contrib's exporter of that name, with no keys in its log.
package prometheusremotewriteexporter
