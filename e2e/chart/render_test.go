//go:build e2e

// Package chart tests the Helm chart. The tests named TestRender need no cluster.
package chart

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/phasetree/phasetree/e2e/internal/kube"
	"github.com/phasetree/phasetree/internal/base/version"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func examples(t *testing.T) []string {
	t.Helper()
	names, err := filepath.Glob(kube.Chart(t, "ci", "*"))
	require.NoError(t, err)
	require.NotEmpty(t, names)
	for i, path := range names {
		names[i] = strings.TrimSuffix(filepath.Base(path), "-values.yaml")
	}
	return names
}

func validate(t *testing.T, r kube.Release, spec corev1.PodSpec) {
	t.Helper()
	pod := r.Pod(t, spec, 0, kube.NewCredentials(t))
	testbed.Run(t, pod.Env, testbed.Path(t, "bin", "otelcol-phasetree"), append([]string{"validate"}, pod.Args...)...)
}

func TestRenderExamples(t *testing.T) {
	for _, name := range examples(t) {
		t.Run(name, func(t *testing.T) {
			said, err := kube.Helm(t, "lint", "--strict", kube.Chart(t), kube.Example(t, name))
			require.NoError(t, err, said)
			r := kube.Render(t, kube.Example(t, name))
			validate(t, r, r.StatefulSet.Spec.Template.Spec)
		})
	}
	t.Run("all at once", func(t *testing.T) {
		r := kube.Render(t, kube.Example(t, "extra-config"), kube.Example(t, "dynamo"), kube.Example(t, "kafka"), kube.Example(t, "remote-write"), kube.Example(t, "tls"))
		validate(t, r, r.StatefulSet.Spec.Template.Spec)
	})
	t.Run("Ollama's sidecar", func(t *testing.T) {
		manifest, err := os.ReadFile(kube.Chart(t, "examples", "ollama-sidecar.yaml"))
		require.NoError(t, err)
		r := kube.Parse(t, string(manifest))
		validate(t, r, r.Deployment.Spec.Template.Spec)
	})
}

func TestRenderVersionIsTheCollectors(t *testing.T) {
	chart, err := os.ReadFile(kube.Chart(t, "Chart.yaml"))
	require.NoError(t, err)
	assert.Contains(t, string(chart), "appVersion: "+version.Version+"\n")
	assert.Equal(t, "phasetree-"+version.Version, kube.Render(t, kube.Example(t, "minimal")).StatefulSet.Labels["helm.sh/chart"])
}

func TestRenderFollowsSizes(t *testing.T) {
	for size, want := range map[string][3]string{
		"1Gi":   {"716MiB", "limit_mib: 921\n", "queue_size: 322122547\n"},
		"1.5Gi": {"1075MiB", "limit_mib: 1382\n", "queue_size: 483183820\n"},
		"600M":  {"400MiB", "limit_mib: 514\n", "queue_size: 179935641\n"},
		"64Gi":  {"45875MiB", "limit_mib: 58982\n", "queue_size: 20615843020\n"},
	} {
		r := kube.Render(t, kube.Example(t, "minimal"), "--set=resources.requests.memory=256Mi,resources.limits.memory="+size+",queue.size="+size)
		assert.Contains(t, r.StatefulSet.Spec.Template.Spec.Containers[0].Env, corev1.EnvVar{Name: "GOMEMLIMIT", Value: want[0]})
		assert.Contains(t, r.StatefulSet.Spec.Template.Spec.Containers[0].Env, corev1.EnvVar{Name: "GOGC", Value: "400"})
		assert.Contains(t, r.ConfigMaps["phasetree"]["config.yaml"], "memory_"+want[1])
		assert.Contains(t, r.ConfigMaps["phasetree"]["config.yaml"], " "+want[1])
		assert.Contains(t, r.ConfigMaps["phasetree"]["config.yaml"], want[2])
	}
}

func TestRenderRollsPodsOnlyForTheirConfig(t *testing.T) {
	checksum := func(set string) string {
		return kube.Render(t, kube.Example(t, "minimal"), "--set="+set).StatefulSet.Spec.Template.Annotations["checksum/config"]
	}
	before := checksum("replicas=2")
	assert.Equal(t, before, checksum("dashboard.enabled=true"))
	for _, set := range []string{"replicas=3", "metrics.native=true", "traces.headers.a=b", "extraConfig.processors.phasetree.wait=5s"} {
		assert.NotEqual(t, before, checksum(set), set)
	}
}

func TestRenderKeepsKeysOutOfTheConfigMap(t *testing.T) {
	r := kube.Render(t, kube.Example(t, "otlp-metrics"), kube.Values(t, `
traces: {endpoint: "https://user:key-1@tempo:4318/v1/traces", headers: {X-Api-Key: "key-2: #", X-Scope-OrgID: "007"}}
metrics: {headers: {Authorization: Basic key-3}}`))
	validate(t, r, r.StatefulSet.Spec.Template.Spec)
	for kind, objects := range r.Objects {
		for _, object := range objects {
			assert.NotRegexp(t, `key-\d`, string(object), kind)
		}
	}
	pod := r.Pod(t, r.StatefulSet.Spec.Template.Spec, 0, kube.NewCredentials(t))
	config := testbed.Run(t, pod.Env, testbed.Path(t, "bin", "otelcol-phasetree"), append([]string{"print-config", "--mode=unredacted"}, pod.Args...)...)
	for _, want := range []string{"https://user:key-1@tempo:4318\n", "key-2: #", `"007"`, "Basic key-3", "id: no_redirect"} {
		assert.Contains(t, config, want)
	}
}

func TestRenderAlertsAndDashboard(t *testing.T) {
	r := kube.Render(t, kube.Example(t, "operator"))
	var rules struct{ Spec json.RawMessage }
	require.NoError(t, json.Unmarshal(r.Objects["PrometheusRule"][0], &rules))
	testbed.Run(t, nil, testbed.Tool(t, "promtool"), "check", "rules", testbed.WriteFile(t, "rules.yaml", string(rules.Spec)))
	assert.Contains(t, string(rules.Spec), `= 4.5\nand increase(gen_ai_server_time_to_first_token`)
	assert.Contains(t, string(rules.Spec), "{{ $labels.phasetree_instance }}")
	assert.NotContains(t, string(rules.Spec), "PhasetreeTracingOff")

	dashboard, err := os.ReadFile(testbed.Path(t, "dashboards", "phasetree.json"))
	require.NoError(t, err)
	assert.JSONEq(t, string(dashboard), r.ConfigMaps["phasetree-dashboard"]["phasetree.json"])
}

func TestRenderRefusesWithRemedy(t *testing.T) {
	for _, c := range []struct{ set, want string }{
		{"image=", "make image"},
		{"engines.selector=", "such as app=vllm"},
		{"engines.allNamespaces=true,engines.namespaces={a}", "keep one"},
		{"otlp.tokenSecret=a", "set otlp.tlsSecret"},
		{"otlp.clientCASecret=a", "set otlp.tlsSecret"},
		{"traces.endpoint=", "give a URL"},
		{"traces.endpoint=jaeger:4317", "give a URL"},
		{"traces.endpoint=https://jaeger", "add one, such as :4317"},
		{"traces.endpoint=http://jaeger:4318", "set traces.protocol to http"},
		{"traces.endpoint=http://jaeger:80/v1/traces", "set traces.protocol to http"},
		{"traces.protocol=http", "set traces.protocol to grpc"},
		{"traces.tokenSecret=a", "use an https:// endpoint"},
		{"metrics.endpoint=http://a", "set metrics.mode to remoteWrite or otlp"},
		{"metrics.mode=remoteWrite", "/api/v1/write"},
		{"metrics.mode=remoteWrite,metrics.endpoint=http://a:1,metrics.protocol=grpc", "set metrics.protocol to http"},
		{"metrics.mode=otlp,metrics.endpoint=http://a,serviceMonitor.enabled=true", "set metrics.mode to scrape"},
		{"kafka.saslSecret=a", "set kafka.brokers"},
		{"kafka.brokers={a:1},kafka.caSecret=a", "set kafka.tls to true"},
		{"kafka.brokers={a:1},kafka.saslSecret=a,kafka.saslMechanism=PLAIN", "or use SCRAM-SHA-512"},
		{"dynamo.backend=vllm", "set dynamo.enabled to true"},
		{"resources.limits.memory=128Mi", "256Mi or more"},
		{"resources.limits=null", "give a size such as"},
		{"queue.size=4GB", "give a size such as"},
		{"queue.size=100Mi", "512Mi or more"},
		{"queue.persistent=false,queue.storageClass=a", "set queue.persistent to true"},
		{"resources.requests.memory=2Gi", "leave it out to request the limit"},
		{"serviceAccount.create=false", "set serviceAccount.name"},
		{"traces.endpoint=https://a:1,traces.tokenSecret=a,traces.basicAuthSecret=b", "keep one"},
		{"traces.sigv4.region=a", "set traces.protocol to http"},
		{"ports.metrics=4317", "give each its own number"},
		{"extraEnv[0].name=GOMEMLIMIT", "set resources.limits.memory instead"},
		{"extraConfig.processors.batch.timeout=1s", "the queue already batches"},
		{"alerts.enabled=true,alerts.disabled={Slow}", "use one of PhasetreeRequestsStuck"},
		{"alerts.enabled=true,alerts.thresholds.PhasetreeTargetDown=1", "list it under alerts.disabled"},
		// The schema's own.
		{"replicaCount=3", "replicaCount"},
		{"traces.endpont=a", "endpont"},
		{"replicas=-1", "replicas"},
		{"metrics.mode=push", "remoteWrite"},
	} {
		t.Run(c.set, func(t *testing.T) {
			said, err := kube.Helm(t, "template", kube.Chart(t), kube.Example(t, "minimal"), "--set="+c.set)
			require.Error(t, err)
			assert.Contains(t, said, c.want)
		})
	}
}
