// Package instance defines the identity of a server. Spans, metrics, history
// and the sharing of targets among replicas all use it.
package instance

import (
	"cmp"

	"github.com/google/uuid"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/attr"
)

// maxName is the longest name, so that a sender cannot make a key of any size.
const maxName = 512

// ID names a server. The zero value is a server with no identity, of which
// nothing may be learned: any number of servers can hide behind it.
type ID struct {
	// Namespace is empty outside Kubernetes.
	Namespace string
	// Name is the value of phasetree.instance.
	Name string
}

// Of reads the identity in a resource: phasetree.instance, else the pod, else a
// service.instance.id that someone chose.
func Of(resource pcommon.Map) ID {
	var named, pod, chosen, namespace string
	for key, value := range resource.All() {
		switch text := value.Str(); {
		case len(text) > maxName:
		case key == attr.Instance:
			named = text
		case key == attr.PodName:
			pod = text
		case key == attr.Namespace:
			namespace = text
		case key == attr.ServiceInstanceID && !IsRandom(text):
			chosen = text
		}
	}
	if name := cmp.Or(named, pod, chosen); name != "" {
		return ID{Namespace: namespace, Name: name}
	}
	return ID{}
}

// IsRandom reports whether a service.instance.id is an SDK's own. That names one
// run of one process, and a server has several processes.
func IsRandom(serviceInstanceID string) bool {
	return len(serviceInstanceID) == 36 && uuid.Validate(serviceInstanceID) == nil
}

// Known reports whether the server has an identity.
func (id ID) Known() bool { return id.Name != "" }

// String is the value of service.instance.id on what we emit.
func (id ID) String() string {
	if id.Namespace == "" {
		return id.Name
	}
	return id.Namespace + "." + id.Name
}
