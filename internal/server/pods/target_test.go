package pods

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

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

func urls(targets []target.Target) string {
	var all []string
	for _, t := range targets {
		all = append(all, t.URL.String())
	}
	return strings.Join(all, " ")
}

func withGPU(c corev1.Container) corev1.Container {
	c.Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
	return c
}

func TestAddress(t *testing.T) {
	istio := container("istio-proxy", 15090)
	istioWithSaved := istio
	istioWithSaved.Env = []corev1.EnvVar{{Name: istioSaved, Value: `{"scrape":"true","path":"/m","port":"9000"}`}}
	rewritten := texts{"prometheus.io/port": "15020", "prometheus.io/path": "/stats/prometheus"}
	annotated := texts{"prometheus.io/port": "9000", "prometheus.io/path": "m?model=a", "prometheus.io/scheme": "https"}
	ranks := corev1.Container{Ports: ports{{Name: "rank0", ContainerPort: 8200}, {Name: "rank1", ContainerPort: 8201}, {Name: "supervisor", ContainerPort: 8208}}}
	exporter := corev1.Container{Name: "exporter", Ports: ports{{Name: "metrics", ContainerPort: 9400}}}
	secure := container("main", 8000)
	secure.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8000), Scheme: corev1.URISchemeHTTPS}}}
	for name, c := range map[string]struct {
		setting     int
		annotations texts
		containers  []corev1.Container
		want        string
	}{
		"no port":                  {want: ""},
		"one port":                 {containers: []corev1.Container{container("e", 30000)}, want: "http://10.0.0.1:30000"},
		"setting":                  {setting: 7, annotations: annotated, want: "http://10.0.0.1:7"},
		"annotations":              {annotations: annotated, containers: []corev1.Container{container("e", 8000)}, want: "https://10.0.0.1:9000/m?model=a"},
		"port is no number":        {annotations: texts{"prometheus.io/port": "99999"}, containers: []corev1.Container{container("e", 80)}, want: "http://10.0.0.1:80"},
		"Istio":                    {annotations: rewritten, containers: []corev1.Container{istio, container("e", 30000)}, want: "http://10.0.0.1:30000"},
		"Istio saved ours":         {annotations: rewritten, containers: []corev1.Container{istioWithSaved, container("e", 8000)}, want: "http://10.0.0.1:9000/m"},
		"llm-d's decode pod":       {containers: []corev1.Container{container("sidecar", 8000), container("vllm", 5557, 8200)}, want: "http://10.0.0.1:8200"},
		"its router by name":       {containers: []corev1.Container{container("routing-proxy", 8000), container("vllm", 8001)}, want: "http://10.0.0.1:8001"},
		"llm-d's prefill pod":      {containers: []corev1.Container{container("vllm", 5557, 8000)}, want: "http://10.0.0.1:8000"},
		"Triton's three ports":     {containers: []corev1.Container{container("e", 8000, 8001, 8002)}, want: "http://10.0.0.1:8002"},
		"ranks":                    {containers: []corev1.Container{ranks}, want: "http://10.0.0.1:8200 http://10.0.0.1:8201"},
		"the setting names a rank": {setting: 8200, containers: []corev1.Container{ranks}, want: "http://10.0.0.1:8200 http://10.0.0.1:8201"},
		"listed ports":             {setting: 7, annotations: texts{"phasetree.io/ports": "1, x,2,1,0"}, want: "http://10.0.0.1:1 http://10.0.0.1:2"},
		"a sidecar's metrics":      {containers: []corev1.Container{exporter, withGPU(container("e", 30000))}, want: "http://10.0.0.1:30000"},
		"two containers with GPUs": {containers: []corev1.Container{withGPU(container("a", 1)), withGPU(container("b", 2))}, want: "http://10.0.0.1:1 http://10.0.0.1:2"},
		"Knative":                  {containers: []corev1.Container{container("kserve-container", 8080), container("queue-proxy", 8022, 9090)}, want: "http://10.0.0.1:8080"},
		"KServe's annotations":     {annotations: texts{"prometheus.kserve.io/port": "8080", "prometheus.kserve.io/path": "/metrics", "prometheus.io/port": "9088"}, want: "http://10.0.0.1:8080/metrics"},
		"probed over TLS":          {containers: []corev1.Container{secure}, want: "https://10.0.0.1:8000"},
		"named ports": {containers: []corev1.Container{{Ports: ports{
			{Name: "udp-metrics", ContainerPort: 1, Protocol: corev1.ProtocolUDP}, {Name: "http", ContainerPort: 8000}, {Name: "metrics", ContainerPort: 2},
		}}}, want: "http://10.0.0.1:2"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := running("p", c.containers...)
			pod.Annotations = c.annotations
			assert.Equal(t, c.want, urls(Settings{Port: c.setting}.TargetsOf(pod)))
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
	got := Settings{}.TargetsOf(pod)[0]
	assert.Equal(t, "[fd00::1]:8000", got.URL.Host)
	assert.Equal(t, target.Pod{
		Namespace: "llm", Name: "chat-5d8f-x", UID: "u", Node: "n", Container: "vllm", Deployment: "chat", SecondIP: "10.0.0.1",
	}, got.Pod)
}

func TestOtherContainersAreTriedNext(t *testing.T) {
	got := Settings{Scheme: "https"}.TargetsOf(running("p", container("engine", 30000, 30001), container("exporter", 9090)))
	assert.Equal(t, "https://10.0.0.1:9090", urls(got))
	assert.Equal(t, [3]target.Port{{Number: 30000, Scheme: "https", Container: "engine"}}, got[0].Others)
}

func TestHeadlessWorkers(t *testing.T) {
	const index = "leaderworkerset.sigs.k8s.io/worker-index"
	probed := corev1.Container{ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: new(corev1.HTTPGetAction)}}}
	for name, c := range map[string]struct {
		labels    texts
		container corev1.Container
		want      bool
	}{
		"leader":               {labels: texts{index: "0"}},
		"worker":               {labels: texts{index: "1"}, want: true},
		"a worker that serves": {labels: texts{index: "1"}, container: probed},
		"Ray's worker":         {labels: texts{"ray.io/node-type": "worker"}, want: true},
		"the flag":             {container: corev1.Container{Args: []string{"serve", "--headless"}}, want: true},
	} {
		pod := running("p", c.container)
		pod.Labels = c.labels
		assert.Equal(t, c.want, Settings{Port: 8000}.TargetsOf(pod)[0].Optional, name)
	}
}

func TestAHeadlessWorkerKnowsItsLeader(t *testing.T) {
	for name, want := range map[[2]string]string{{"chat-0-2", "2"}: "chat-0", {"chat-0", "0"}: "", {"chat-2", ""}: ""} {
		pod := running(name[0], corev1.Container{Args: []string{"--headless"}})
		pod.Labels = texts{workerIndex: name[1]}
		assert.Equal(t, want, Settings{Port: 8000}.TargetsOf(pod)[0].Pod.Leader, name)
	}
}
