//go:build e2e

package chart

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/phasetree/phasetree/e2e/internal/kube"
	"github.com/phasetree/phasetree/internal/server/pods"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// config is what the tests read of a release's collector config.
type config struct {
	Receivers struct {
		Inference struct{ Kubernetes pods.Settings }
		Kafka     struct {
			Traces struct{ Topics []string }
			Group  string `json:"group_id"`
		}
	}
}

func configOf(t *testing.T, r kube.Release) (c config) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte(r.ConfigMaps[r.StatefulSet.Name]["config.yaml"]), &c))
	return c
}

func TestRenderRecipesFindTheirEngines(t *testing.T) {
	text, err := os.ReadFile("testdata/pods.yaml")
	require.NoError(t, err)
	var recipes map[string][]corev1.Pod
	require.NoError(t, yaml.UnmarshalStrict(text, &recipes))
	require.NotEmpty(t, recipes)
	for name, recipe := range recipes {
		settings := configOf(t, kube.Render(t, kube.Example(t, name))).Receivers.Inference.Kubernetes
		selector, err := labels.Parse(settings.Selector)
		require.NoError(t, err)
		for _, pod := range recipe {
			var ports []string
			for _, target := range settings.TargetsOf(&pod) {
				if selector.Matches(labels.Set(pod.Labels)) {
					ports = append(ports, target.URL.Port()+map[bool]string{true: "?"}[target.Optional])
				}
			}
			assert.Equal(t, pod.Annotations["want"], strings.Join(ports, " "), "%s: %s", name, pod.Name)
		}
	}
}

func TestRenderOperatorExample(t *testing.T) {
	manifest, err := os.ReadFile(kube.Chart(t, "examples", "opentelemetry-operator.yaml"))
	require.NoError(t, err)
	var collector struct {
		Spec struct {
			Ports  []corev1.ServicePort
			Config json.RawMessage
		}
	}
	require.NoError(t, json.Unmarshal(kube.Parse(t, string(manifest)).Objects["OpenTelemetryCollector"][0], &collector))
	config := strings.ReplaceAll(string(collector.Spec.Config), "/var/lib/phasetree", t.TempDir())
	testbed.Run(t, nil, testbed.Path(t, "bin", "otelcol-phasetree"), "validate", "--config", testbed.WriteFile(t, "config.yaml", config))
	require.Len(t, collector.Spec.Ports, 2)
	for _, port := range collector.Spec.Ports {
		assert.Contains(t, config, fmt.Sprint("0.0.0.0:", port.Port))
	}
}

func TestRenderForPlatforms(t *testing.T) {
	render := func(flags ...string) kube.Release {
		return kube.Render(t, append([]string{kube.Example(t, "minimal")}, flags...)...)
	}
	t.Run("OpenShift picks the ids", func(t *testing.T) {
		security := render("--api-versions=security.openshift.io/v1", "--set=podSecurityContext.fsGroup=7").StatefulSet.Spec.Template.Spec.SecurityContext
		assert.Nil(t, security.RunAsUser)
		assert.Nil(t, security.RunAsGroup)
		assert.EqualValues(t, 7, *security.FSGroup)
		assert.EqualValues(t, 65532, *render().StatefulSet.Spec.Template.Spec.SecurityContext.RunAsUser)
	})
	t.Run("two releases share no topic or group", func(t *testing.T) {
		a := configOf(t, render(kube.Example(t, "kafka"), "--namespace=a")).Receivers.Kafka
		b := configOf(t, render(kube.Example(t, "kafka"), "--namespace=b")).Receivers.Kafka
		assert.NotEqual(t, a.Group, b.Group)
		assert.NotEqual(t, a.Traces.Topics, b.Traces.Topics)
	})
	t.Run("a policy with no scrapers opens no metrics port", func(t *testing.T) {
		policy := string(render(kube.Values(t, "networkPolicy: {enabled: true, scrapers: []}"), "--namespace=llm").Objects["NetworkPolicy"][0])
		assert.Contains(t, policy, `"values":["llm"]`)
		assert.NotContains(t, policy, "telemetry")
	})
	t.Run("switches", func(t *testing.T) {
		r := render("--set=enabled=true,replicas=0,fullnameOverride=gw,rbac.create=false,podDisruptionBudget.enabled=false",
			"--set=serviceAccount.create=false,serviceAccount.name=mine,resources.limits.memory=512Mi",
			"--set=extraContainers[0].name=extra,extraEnvFrom[0].secretRef.name=keys,extraConfig.extensions.pprof.endpoint=localhost:1777")
		spec := r.StatefulSet.Spec.Template.Spec
		assert.ElementsMatch(t, []string{"ConfigMap", "Service", "StatefulSet"}, slices.Collect(maps.Keys(r.Objects)))
		assert.Equal(t, []string{"gw", "mine", "extra", "keys"},
			[]string{r.StatefulSet.Name, spec.ServiceAccountName, spec.Containers[1].Name, spec.Containers[0].EnvFrom[0].SecretRef.Name})
		assert.Contains(t, r.ConfigMaps["gw"]["config.yaml"], `"pprof"]`)
		validate(t, r, spec)
	})
	t.Run("phases", func(t *testing.T) {
		r := render(kube.Values(t, "phases: {causes: false, dimensions: [tenant], objectives: {ttft: 500ms, tpot: 50ms}}"))
		assert.Regexp(t, `(?s)storage: file_storage\s+causes: false.*dimensions: \["tenant"\]\s+objectives: \{"tpot":"50ms","ttft":"500ms"\}`, r.ConfigMaps["phasetree"]["config.yaml"])
		validate(t, r, r.StatefulSet.Spec.Template.Spec)
	})
	t.Run("SigV4", func(t *testing.T) {
		// Only rendered: the extension would look for AWS credentials.
		r := render(kube.Values(t, "metrics: {mode: remoteWrite, endpoint: 'https://aps/write', sigv4: {region: eu-west-1}}"))
		assert.Regexp(t, `(?s)sigv4auth/metrics:\s+region: eu-west-1.*authenticator: sigv4auth/metrics.*"sigv4auth/metrics"]`, r.ConfigMaps["phasetree"]["config.yaml"])
	})
}
