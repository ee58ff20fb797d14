//go:generate go tool mdatagen metadata.yaml

// Package noredirectextension keeps an HTTP client's keys from following a redirect to another host.
package noredirectextension
