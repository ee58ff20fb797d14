package engine

// Replies describes an engine's HTTP replies.
type Replies struct{}
