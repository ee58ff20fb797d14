package pods

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/target"
)

type (
	texts = map[string]string
	ports = []corev1.ContainerPort
)

func running(name string, containers ...corev1.Container) *corev1.Pod {
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "llm", Name: name},
		Spec:       corev1.PodSpec{Containers: containers},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "10.0.0.1"},
	}
}

func container(name string, numbers ...int32) corev1.Container {
	c := corev1.Container{Name: name}
	for _, number := range numbers {
		c.Ports = append(c.Ports, corev1.ContainerPort{ContainerPort: number})
	}
	return c
}

func TestAddress(t *testing.T) {
	istio := container("istio-proxy", 15090)
	istioWithSaved := istio
	istioWithSaved.Env = []corev1.EnvVar{{Name: istioSaved, Value: `{"scrape":"true","path":"/m","port":"9000"}`}}
	rewritten := texts{"prometheus.io/port": "15020", "prometheus.io/path": "/stats/prometheus"}
	annotated := texts{"prometheus.io/port": "9000", "prometheus.io/path": "m?model=a", "prometheus.io/scheme": "https"}
	for name, c := range map[string]struct {
		setting     int
		annotations texts
		containers  []corev1.Container
		want        string
	}{
		"no port":              {want: ""},
		"one port":             {containers: []corev1.Container{container("e", 30000)}, want: "http://10.0.0.1:30000"},
		"setting":              {setting: 7, annotations: annotated, want: "http://10.0.0.1:7"},
		"annotations":          {annotations: annotated, containers: []corev1.Container{container("e", 8000)}, want: "https://10.0.0.1:9000/m?model=a"},
		"port is no number":    {annotations: texts{"prometheus.io/port": "99999"}, containers: []corev1.Container{container("e", 80)}, want: "http://10.0.0.1:80"},
		"Istio":                {annotations: rewritten, containers: []corev1.Container{istio, container("e", 30000)}, want: "http://10.0.0.1:30000"},
		"Istio saved ours":     {annotations: rewritten, containers: []corev1.Container{istioWithSaved, container("e", 8000)}, want: "http://10.0.0.1:9000/m"},
		"llm-d's decode pod":   {containers: []corev1.Container{container("sidecar", 8000), container("vllm", 5557, 8200)}, want: "http://10.0.0.1:8200"},
		"its router by name":   {containers: []corev1.Container{container("routing-proxy", 8000), container("vllm", 8001)}, want: "http://10.0.0.1:8001"},
		"llm-d's prefill pod":  {containers: []corev1.Container{container("vllm", 5557, 8000)}, want: "http://10.0.0.1:8000"},
		"Triton's three ports": {containers: []corev1.Container{container("e", 8000, 8001, 8002)}, want: "http://10.0.0.1:8002"},
		"named ports": {containers: []corev1.Container{{Ports: ports{
			{Name: "udp-metrics", ContainerPort: 1, Protocol: corev1.ProtocolUDP}, {Name: "http", ContainerPort: 8000}, {Name: "metrics", ContainerPort: 2},
		}}}, want: "http://10.0.0.1:2"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := running("p", c.containers...)
			pod.Annotations = c.annotations
			got := targetOf(pod, declared{}, c.setting)
			assert.Equal(t, c.want, got.URL.String())
		})
	}
}

func TestLabels(t *testing.T) {
	const component, subComponent = "nvidia.com/dynamo-component-type", "nvidia.com/dynamo-sub-component-type"
	for _, c := range []struct {
		labels texts
		want   declared
	}{
		{texts{"app": "vllm"}, declared{}},
		{texts{"phasetree.io/engine": "tgi", "phasetree.io/role": "unified", "llm-d.ai/role": "decode"}, declared{true, all.ByName("tgi"), phase.RoleUnified}},
		{texts{"llm-d.ai/role": "prefill", "llm-d.ai/engine-type": "sglang"}, declared{true, all.ByName("sglang"), phase.RolePrefill}},
		{texts{"llm-d.ai/role": "both", "llm-d.ai/engine-type": "new"}, declared{true, nil, phase.RoleUnified}},
		{texts{component: "frontend"}, declared{true, all.ByName("dynamo"), ""}},
		{texts{component: "worker", subComponent: "decode"}, declared{true, nil, phase.RoleDecode}},
		{texts{component: "prefill"}, declared{true, nil, phase.RolePrefill}},
		{texts{component: "planner"}, declared{}},
	} {
		assert.Equal(t, c.want, declaredBy(c.labels), c.labels)
	}
}

func TestIdentity(t *testing.T) {
	pod := running("chat-5d8f-x", container("vllm", 8000))
	pod.UID, pod.Spec.NodeName, pod.Labels = "u", "n", texts{"pod-template-hash": "5d8f"}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "chat-5d8f"}}
	pod.Status.PodIP, pod.Status.PodIPs = "fd00::1", []corev1.PodIP{{IP: "fd00::1"}, {IP: "10.0.0.1"}}
	got := targetOf(pod, declared{}, 0)
	assert.Equal(t, "[fd00::1]:8000", got.URL.Host)
	assert.Equal(t, target.Pod{
		Namespace: "llm", Name: "chat-5d8f-x", UID: "u", Node: "n", Container: "vllm", Deployment: "chat", SecondIP: "10.0.0.1",
	}, got.Pod)
}
