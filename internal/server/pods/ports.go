package pods

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/attr"
)

// sidecars are containers whose ports are not the engine's. Some pass its page
// on, which would count it twice.
var sidecars = []string{istioContainer, "linkerd-proxy", "routing-proxy", "queue-proxy"}

var (
	// rankPort names the port of one of several data-parallel servers in a container.
	rankPort    = regexp.MustCompile(`(^|-)rank-?[0-9]+$`)
	accelerator = regexp.MustCompile(`gpu|tpu|/mig-|gaudi|neuron`)
)

const (
	istioContainer = "istio-proxy"
	istioPath      = "/stats/prometheus"
	// istioSaved is where Istio keeps the annotations that it has overwritten.
	istioSaved = "ISTIO_PROMETHEUS_ANNOTATIONS"
)

// annotations are the usual prometheus.io ones.
type annotations struct{ Scheme, Port, Path string }

func annotationsOf(pod *corev1.Pod) annotations {
	a := annotations{pod.Annotations["prometheus.io/scheme"], pod.Annotations["prometheus.io/port"], pod.Annotations["prometheus.io/path"]}
	if port := pod.Annotations["prometheus.kserve.io/port"]; port != "" {
		// The usual ones, if any, name a sidecar that adds its own series.
		return annotations{Port: port, Path: pod.Annotations["prometheus.kserve.io/path"]}
	}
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

// listener is a TCP port, with the container that declares it, if one does.
type listener struct {
	corev1.ContainerPort
	container *corev1.Container
}

func declaredPorts(pod *corev1.Pod) (declared []listener) {
	for i, c := range pod.Spec.Containers {
		for _, p := range c.Ports {
			if cmp.Or(p.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP {
				declared = append(declared, listener{p, &pod.Spec.Containers[i]})
			}
		}
	}
	return declared
}

// listenersOf gives one listener for each engine of a pod. Where nothing shows
// which container is the engine, others has those to try next.
func listenersOf(pod *corev1.Pod, setting int, annotated string) (engines, others []listener) {
	declared := declaredPorts(pod)
	if engines = listed(pod.Annotations[attr.PodPorts], declared); len(engines) > 0 {
		return engines, nil
	}
	given := listed(annotated, declared)
	if setting != 0 {
		given = listed(strconv.Itoa(setting), declared)
	}
	declared = slices.DeleteFunc(declared, func(l listener) bool { return slices.Contains(sidecars, l.container.Name) })
	ranks := slices.DeleteFunc(slices.Clone(declared), func(l listener) bool { return !rankPort.MatchString(l.Name) })
	// The setting and the annotation hold one port, so naming a rank names them all.
	if len(given) > 0 && !slices.Contains(ranks, given[0]) {
		return given[:1], nil
	}
	if len(ranks) > 0 {
		return ranks, nil
	}
	slices.SortStableFunc(declared, func(a, b listener) int { return b.likelihood() - a.likelihood() })
	var likeliest []listener
	for _, l := range declared {
		if !slices.ContainsFunc(likeliest, func(o listener) bool { return o.container == l.container }) {
			likeliest = append(likeliest, l)
			if hasAccelerator(l.container) {
				engines = append(engines, l)
			}
		}
	}
	if len(engines) > 0 || len(likeliest) == 0 {
		return engines, nil
	}
	return likeliest[:1], likeliest[1:]
}

// listed reads port numbers that commas separate, and passes over anything else.
func listed(text string, declared []listener) (found []listener) {
	for field := range strings.SplitSeq(text, ",") {
		number, err := strconv.ParseUint(strings.TrimSpace(field), 10, 16)
		same := func(l listener) bool { return l.number() == int32(number) }
		switch i := slices.IndexFunc(declared, same); {
		case err != nil || number == 0 || slices.ContainsFunc(found, same):
		case i >= 0:
			found = append(found, declared[i])
		default:
			found = append(found, listener{corev1.ContainerPort{ContainerPort: int32(number)}, new(corev1.Container)})
		}
	}
	return found
}

func hasAccelerator(c *corev1.Container) bool {
	for name, amount := range c.Resources.Limits {
		if accelerator.MatchString(string(name)) && !amount.IsZero() {
			return true
		}
	}
	return len(c.Resources.Claims) > 0
}

func (l listener) number() int32 { return l.ContainerPort.ContainerPort }

func (l listener) likelihood() int {
	score := 0
	if strings.Contains(l.Name, "metrics") {
		score += 4
	}
	if slices.ContainsFunc(all.All, func(e *engine.Engine) bool { return e.Metrics != nil && e.Metrics.Port == l.number() }) {
		score += 2
	}
	if strings.HasPrefix(l.Name, "http") || l.number() == 8000 {
		score++
	}
	return score
}

// probedOverTLS reports whether the kubelet speaks HTTPS to the port.
func (l listener) probedOverTLS() bool {
	return slices.ContainsFunc([]*corev1.Probe{l.container.ReadinessProbe, l.container.LivenessProbe, l.container.StartupProbe}, func(p *corev1.Probe) bool {
		return p != nil && p.HTTPGet != nil && p.HTTPGet.Scheme == corev1.URISchemeHTTPS &&
			(p.HTTPGet.Port.IntVal == l.number() || l.Name != "" && p.HTTPGet.Port.StrVal == l.Name)
	})
}
