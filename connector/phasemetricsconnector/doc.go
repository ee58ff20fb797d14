//go:generate go tool mdatagen metadata.yaml

// Package phasemetricsconnector makes histograms, with exemplars, from phase spans.
package phasemetricsconnector
