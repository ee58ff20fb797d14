//go:generate go tool mdatagen metadata.yaml

// Package startupsummaryextension says in a few plain lines how to use the collector that has just started.
package startupsummaryextension
