//go:build e2e

package kube

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// Release is what a manifest holds.
type Release struct {
	StatefulSet appsv1.StatefulSet
	Deployment  appsv1.Deployment
	ConfigMaps  map[string]map[string]string
	Secrets     map[string]map[string][]byte
	// Objects are all of them as JSON, by kind.
	Objects map[string][][]byte
}

// Parse reads a manifest, and refuses misspelt fields in its workloads.
func Parse(tb testing.TB, manifest string) Release {
	tb.Helper()
	r := Release{ConfigMaps: map[string]map[string]string{}, Secrets: map[string]map[string][]byte{}, Objects: map[string][][]byte{}}
	documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest))
	for {
		var object runtime.RawExtension
		err := documents.Decode(&object)
		if errors.Is(err, io.EOF) {
			return r
		}
		require.NoError(tb, err)
		if len(object.Raw) == 0 {
			continue
		}
		var meta metav1.TypeMeta
		require.NoError(tb, yaml.Unmarshal(object.Raw, &meta))
		r.Objects[meta.Kind] = append(r.Objects[meta.Kind], object.Raw)
		switch meta.Kind {
		case "StatefulSet":
			require.NoError(tb, yaml.UnmarshalStrict(object.Raw, &r.StatefulSet))
		case "Deployment":
			require.NoError(tb, yaml.UnmarshalStrict(object.Raw, &r.Deployment))
		case "ConfigMap":
			var m corev1.ConfigMap
			require.NoError(tb, yaml.UnmarshalStrict(object.Raw, &m))
			r.ConfigMaps[m.Name] = m.Data
		case "Secret":
			var s corev1.Secret
			require.NoError(tb, yaml.UnmarshalStrict(object.Raw, &s))
			r.Secrets[s.Name] = s.Data
		}
	}
}

// Chart locates a file of the chart.
func Chart(tb testing.TB, elem ...string) string {
	tb.Helper()
	return testbed.Path(tb, append([]string{"charts", "phasetree"}, elem...)...)
}

// Example gives Helm's flag for one of the chart's values examples.
func Example(tb testing.TB, name string) string {
	tb.Helper()
	return "--values=" + Chart(tb, "ci", name+"-values.yaml")
}

// Values gives Helm's flag for values in YAML.
func Values(tb testing.TB, format string, args ...any) string {
	tb.Helper()
	return "--values=" + testbed.WriteFile(tb, "values.yaml", fmt.Sprintf(format, args...))
}

// Helm runs Helm and returns all that it printed.
func Helm(tb testing.TB, args ...string) (string, error) {
	tb.Helper()
	out, err := exec.CommandContext(tb.Context(), testbed.Tool(tb, "helm"), args...).CombinedOutput()
	return string(out), err
}

// Render renders the chart without a cluster.
func Render(tb testing.TB, flags ...string) Release {
	tb.Helper()
	return Parse(tb, testbed.Run(tb, nil, testbed.Tool(tb, "helm"), append([]string{"template", "phasetree", Chart(tb)}, flags...)...))
}

// Install installs or upgrades a release, and also returns what Helm printed.
// The ports are free ones, since its pods will share this machine.
func (c *Cluster) Install(tb testing.TB, namespace, name string, flags ...string) (Release, string) {
	tb.Helper()
	if c.ports == "" {
		port := func() string { return testbed.Port(testbed.FreeAddress(tb)) }
		c.ports = fmt.Sprintf("--set=ports.otlpGrpc=%s,ports.otlpHttp=%s,ports.metrics=%s,ports.telemetry=%s,ports.health=%s,ports.readiness=%s",
			port(), port(), port(), port(), port(), port())
	}
	where := []string{"--kubeconfig", c.Kubeconfig, "--namespace", namespace}
	said, err := Helm(tb, slices.Concat([]string{"upgrade", "--install", name, Chart(tb), c.ports}, where, flags)...)
	require.NoError(tb, err, said)
	return Parse(tb, testbed.Run(tb, nil, testbed.Tool(tb, "helm"), append([]string{"get", "manifest", name}, where...)...)), said
}
