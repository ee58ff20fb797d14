// Package target describes a server to scrape, as the user or Kubernetes tells of it.
package target

import (
	"cmp"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/collector/pdata/pcommon"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"

	"github.com/phasetree/phasetree/internal/base/endpoint"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// Target can be compared with ==. Engine, Model and Role are empty unless they were declared.
type Target struct {
	// URL has no path if the usual ones are to be tried.
	URL url.URL
	// Name is the name that the user gave it, or POD:PORT in a pod with several.
	Name   string
	Engine *engine.Engine
	Model  string
	Role   phase.Role
	Pod    Pod
	// Others are the ports to try if the page at URL is not an engine's. Unused ones are zero.
	Others [3]Port
	// Optional says that it may have no page, and so is not down until it has had one.
	Optional bool
}

// Port is a port of a pod.
type Port struct {
	Number            int32
	Scheme, Container string
}

// At is the same target on another port of its pod.
func (t *Target) At(p Port) Target {
	moved := *t
	moved.URL.Scheme, moved.URL.Host = p.Scheme, net.JoinHostPort(t.URL.Hostname(), strconv.Itoa(int(p.Number)))
	moved.Pod.Container = p.Container
	return moved
}

// Pod is zero for a static target.
type Pod struct {
	Namespace, Name, UID, Node, Container string
	Deployment, StatefulSet, DaemonSet    string
	// SecondIP is its other address in a dual-stack cluster.
	SecondIP    string
	HostNetwork bool
	// Leader is the pod that takes the requests, if this is a further node of its server.
	Leader string
	// Engines is how many targets the pod has, if it has several.
	Engines int
}

// ParseEndpoint reads an address as users write it: the scheme may be left out,
// and an OpenAI base URL stands for its server.
func ParseEndpoint(address string) (url.URL, error) {
	u, err := endpoint.Parse(address)
	if err != nil {
		return url.URL{}, err
	}
	if path := strings.TrimSuffix(u.Path, "/"); path == "" || path == "/v1" {
		u.Path = ""
	}
	return *u, nil
}

// Instance is the value of phasetree.instance.
func (t *Target) Instance() string {
	return cmp.Or(t.Name, t.Pod.Name, net.JoinHostPort(t.URL.Hostname(), t.port()))
}

// ID is its identity as text, and the value of service.instance.id.
func (t *Target) ID() string {
	return instance.ID{Namespace: t.Pod.Namespace, Name: t.Instance()}.String()
}

func (t *Target) port() string {
	if t.URL.Scheme == "https" {
		return cmp.Or(t.URL.Port(), "443")
	}
	return cmp.Or(t.URL.Port(), "80")
}

// Owner picks the one of count replicas that scrapes the target. It is
// rendezvous hashing, so a change of count moves as few targets as it can.
func (t *Target) Owner(count int) int {
	owner, best := 0, uint64(0)
	for replica := range count {
		if weight := xxhash.Sum64String(strconv.Itoa(replica) + "/" + t.ID()); weight > best {
			owner, best = replica, weight
		}
	}
	return owner
}

// Identify adds the resource attributes that its metrics and spans share, where they are missing.
func (t *Target) Identify(resource pcommon.Map) {
	for _, a := range [...][2]string{
		{string(semconv.ServiceInstanceIDKey), t.ID()},
		{attr.Namespace, t.Pod.Namespace},
		{attr.PodName, t.Pod.Name},
		{attr.PodUID, t.Pod.UID},
		{string(semconv.K8SNodeNameKey), t.Pod.Node},
		{string(semconv.K8SContainerNameKey), t.Pod.Container},
		{string(semconv.K8SDeploymentNameKey), t.Pod.Deployment},
		{string(semconv.K8SStatefulSetNameKey), t.Pod.StatefulSet},
		{string(semconv.K8SDaemonSetNameKey), t.Pod.DaemonSet},
	} {
		Offer(resource, a[0], a[1])
	}
}

// Locate adds the resource attributes that say where it is scraped.
func (t *Target) Locate(resource pcommon.Map) {
	resource.PutStr(string(semconv.ServerAddressKey), t.URL.Hostname())
	resource.PutStr(string(semconv.ServerPortKey), t.port()) // a string, as the stock Prometheus receiver has it
	resource.PutStr(string(semconv.URLSchemeKey), t.URL.Scheme)
}

// Offer sets an attribute that is missing to a value that is known.
func Offer(attributes pcommon.Map, key, value string) {
	if value == "" {
		return
	}
	if v, had := attributes.GetOrPutEmpty(key); !had {
		v.SetStr(value)
	}
}
