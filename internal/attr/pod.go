package attr

// The labels with which a pod declares what it is.
const (
	PodEngine = "phasetree.io/engine"
	PodRole   = "phasetree.io/role"
)
