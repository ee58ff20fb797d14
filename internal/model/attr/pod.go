package attr

// The labels with which a pod declares what it is.
const (
	PodEngine = "phasetree.io/engine"
	PodRole   = "phasetree.io/role"
	// PodPorts is an annotation: the port of each engine in the pod.
	PodPorts = "phasetree.io/ports"
)

// The resource attributes that identify a pod.
const (
	Namespace = "k8s.namespace.name"
	PodIP     = "k8s.pod.ip"
	PodName   = "k8s.pod.name"
	PodUID    = "k8s.pod.uid"
)
