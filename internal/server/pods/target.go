package pods

import (
	"cmp"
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

// workerIndex numbers the pods of a LeaderWorkerSet's group. A worker's name is its leader's and this number.
const workerIndex = "leaderworkerset.sigs.k8s.io/worker-index"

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

// describe gives what a pod's targets have in common.
func describe(pod *corev1.Pod, d declared) target.Target {
	t := target.Target{URL: url.URL{Host: net.JoinHostPort(pod.Status.PodIP, "0")}, Engine: d.engine, Role: d.role, Optional: mayBeHeadless(pod), Pod: target.Pod{
		Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID), Node: pod.Spec.NodeName, HostNetwork: pod.Spec.HostNetwork,
	}}
	if len(pod.Status.PodIPs) > 1 {
		t.Pod.SecondIP = pod.Status.PodIPs[1].IP
	}
	if index := pod.Labels[workerIndex]; t.Optional && index != "0" {
		if leader, ok := strings.CutSuffix(pod.Name, "-"+index); ok {
			t.Pod.Leader = leader
		}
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
	return t
}

// mayBeHeadless reports whether a pod is a further node of some server, with no
// sign that it takes requests itself. Such pods often declare their leader's port.
func mayBeHeadless(pod *corev1.Pod) bool {
	worker := cmp.Or(pod.Labels[workerIndex], "0") != "0" || pod.Labels["ray.io/node-type"] == "worker"
	probed := false
	for _, c := range pod.Spec.Containers {
		if slices.Contains(c.Args, "--headless") || slices.Contains(c.Command, "--headless") {
			return true
		}
		probed = probed || c.ReadinessProbe != nil && c.ReadinessProbe.HTTPGet != nil && !slices.Contains(sidecars, c.Name)
	}
	return worker && !probed
}

// TargetsOf gives a target for each engine of a pod, and none if no port can be found.
func (settings Settings) TargetsOf(pod *corev1.Pod) []target.Target {
	a := annotationsOf(pod)
	engines, others := listenersOf(pod, settings.Port, a.Port)
	if annotated, err := strconv.ParseUint(a.Port, 10, 16); err == nil &&
		!slices.ContainsFunc(engines, func(l listener) bool { return l.number() == int32(annotated) }) {
		a = annotations{} // they describe another listener
	}
	port := func(l listener) target.Port {
		scheme := "http"
		if a.Scheme == "https" || l.probedOverTLS() {
			scheme = "https"
		}
		return target.Port{Number: l.number(), Scheme: cmp.Or(settings.Scheme, scheme), Container: l.container.Name}
	}
	common := describe(pod, declaredBy(pod.Labels))
	if path, query, _ := strings.Cut(a.Path, "?"); path != "" {
		common.URL.Path, common.URL.RawQuery = "/"+strings.TrimPrefix(path, "/"), query
	}
	for i := range min(len(others), len(common.Others)) {
		common.Others[i] = port(others[i])
	}
	targets := make([]target.Target, len(engines))
	for i, l := range engines {
		targets[i] = common.At(port(l))
		if len(engines) > 1 {
			targets[i].Name, targets[i].Pod.Engines = pod.Name+":"+strconv.Itoa(int(l.number())), len(engines)
		}
	}
	return targets
}
