package pods

import (
	"cmp"
	"encoding/json"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/target"
)

// The labels that name a pod's engine and role: ours, then llm-d's.
var (
	engineLabels = []string{attr.PodEngine, "llm-d.ai/engine-type", "inference.networking.k8s.io/engine-type"}
	roleLabels   = []string{attr.PodRole, "llm-d.ai/role"}
)

// sidecars are containers whose ports are not the engine's.
var sidecars = []string{istioContainer, "linkerd-proxy", "routing-proxy"}

const (
	istioContainer = "istio-proxy"
	istioPath      = "/stats/prometheus"
	// istioSaved is where Istio keeps the annotations that it has overwritten.
	istioSaved = "ISTIO_PROMETHEUS_ANNOTATIONS"
)

// declared is what a pod's labels say.
type declared struct {
	serves bool
	engine *engine.Engine
	role   phase.Role
}

func declaredBy(labels map[string]string) declared {
	var d declared
	for _, label := range engineLabels {
		d.serves = d.serves || labels[label] != ""
		d.engine = cmp.Or(d.engine, all.ByName(labels[label]))
	}
	for _, label := range roleLabels {
		d.serves = d.serves || labels[label] != ""
		role, _ := phase.ParseRole(labels[label])
		if labels[label] == "both" || labels[label] == "prefill-decode" {
			role = phase.RoleUnified
		}
		d.role = cmp.Or(d.role, role)
	}
	for _, e := range all.All {
		if e.Metrics == nil || e.Metrics.Pod == nil {
			continue
		}
		serves, itself, role := e.Metrics.Pod(labels)
		d.serves, d.role = d.serves || serves, cmp.Or(d.role, role)
		if itself {
			d.engine = cmp.Or(d.engine, e)
		}
	}
	return d
}

// targetOf describes a pod. Its URL is empty if no port can be found.
func targetOf(pod *corev1.Pod, d declared, port int) target.Target {
	t := target.Target{Engine: d.engine, Role: d.role, Pod: target.Pod{
		Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID), Node: pod.Spec.NodeName, HostNetwork: pod.Spec.HostNetwork,
	}}
	if len(pod.Status.PodIPs) > 1 {
		t.Pod.SecondIP = pod.Status.PodIPs[1].IP
	}
	for _, owner := range pod.OwnerReferences {
		switch owner.Kind {
		case "ReplicaSet":
			if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels["pod-template-hash"]); ok {
				t.Pod.Deployment = name
			}
		case "StatefulSet":
			t.Pod.StatefulSet = owner.Name
		case "DaemonSet":
			t.Pod.DaemonSet = owner.Name
		}
	}
	a := annotationsOf(pod)
	if annotated, err := strconv.ParseUint(a.Port, 10, 16); err == nil {
		if port = cmp.Or(port, int(annotated)); port != int(annotated) {
			a = annotations{} // they describe another listener
		}
	}
	port, t.Pod.Container = portOf(pod, port)
	if port == 0 {
		return t
	}
	t.URL = url.URL{Scheme: "http", Host: net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(port))}
	if a.Scheme == "https" {
		t.URL.Scheme = a.Scheme
	}
	if path, query, _ := strings.Cut(a.Path, "?"); path != "" {
		t.URL.Path, t.URL.RawQuery = "/"+strings.TrimPrefix(path, "/"), query
	}
	return t
}

// annotations are the usual prometheus.io ones.
type annotations struct{ Scheme, Port, Path string }

func annotationsOf(pod *corev1.Pod) annotations {
	a := annotations{pod.Annotations["prometheus.io/scheme"], pod.Annotations["prometheus.io/port"], pod.Annotations["prometheus.io/path"]}
	if a.Path != istioPath {
		return a
	}
	// Istio has pointed them at its agent, which adds Envoy's series to the
	// engine's, and answers even when the engine is dead.
	a.Port, a.Path = "", ""
	for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, env := range c.Env {
			if c.Name == istioContainer && env.Name == istioSaved {
				_ = json.Unmarshal([]byte(env.Value), &a) // else the container ports decide
			}
		}
	}
	return a
}

// portOf returns the given port, or else the likeliest of those that the pod
// declares, and the container that declares it.
func portOf(pod *corev1.Pod, given int) (port int, container string) {
	best := 0
	for _, c := range pod.Spec.Containers {
		for _, p := range c.Ports {
			if int(p.ContainerPort) == given {
				return given, c.Name
			}
			tcp := cmp.Or(p.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP
			if score := likelihood(p); given == 0 && tcp && score > best && !slices.Contains(sidecars, c.Name) {
				best, port, container = score, int(p.ContainerPort), c.Name
			}
		}
	}
	return cmp.Or(given, port), container
}

func likelihood(p corev1.ContainerPort) int {
	score := 1
	if strings.Contains(p.Name, "metrics") {
		score += 4
	}
	if slices.ContainsFunc(all.All, func(e *engine.Engine) bool { return e.Metrics != nil && e.Metrics.Port == p.ContainerPort }) {
		score += 2
	}
	if strings.HasPrefix(p.Name, "http") || p.ContainerPort == 8000 {
		score++
	}
	return score
}
