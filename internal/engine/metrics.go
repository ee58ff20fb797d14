package engine

// Metrics describes an engine's Prometheus page.
type Metrics struct{}
