//go:build e2e

package chart

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasetree/phasetree/e2e/internal/kube"
)

// addOperatorKinds lets the API server store other projects' objects, unchecked.
func addOperatorKinds(t *testing.T, c *kube.Cluster) {
	t.Helper()
	for kind, group := range map[string]string{
		"ServiceMonitor": "monitoring.coreos.com", "PodMonitor": "monitoring.coreos.com", "PrometheusRule": "monitoring.coreos.com",
		"HTTPRoute": "gateway.networking.k8s.io", "DestinationRule": "networking.istio.io",
	} {
		definition := fmt.Appendf(nil, `{"metadata": {"name": "%[1]s.%[3]s", "annotations": {"api-approved.kubernetes.io": "unapproved, a test"}}, "spec": {
			"group": %[3]q, "scope": "Namespaced", "names": {"plural": %[1]q, "kind": %[2]q},
			"versions": [{"name": "v1", "served": true, "storage": true,
				"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`,
			strings.ToLower(kind)+"s", kind, group)
		require.NoError(t, c.Core.RESTClient().Post().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").Body(definition).Do(t.Context()).Error())
	}
}

func TestInstallExamples(t *testing.T) {
	c := kube.Start(t)
	addOperatorKinds(t, c)
	c.AddNamespace(t, "chat", nil)
	c.AddNamespace(t, "search", nil)
	c.AddNamespace(t, "strict", map[string]string{"pod-security.kubernetes.io/warn": "restricted"})
	for _, name := range examples(t) {
		t.Run(name, func(t *testing.T) {
			r, said := c.Install(t, "strict", name, kube.Example(t, name))
			assert.NotContains(t, said, "Warning")
			assert.Regexp(t, `vLLM\s+--otlp-traces-endpoint https?://`+r.StatefulSet.Name+`\.strict\.svc:\d+`, said)
		})
	}

	t.Run("the longest release name", func(t *testing.T) {
		c.Install(t, "strict", strings.Repeat("a", 53), kube.Example(t, "operator"))
	})

	t.Run("Ollama's sidecar", func(t *testing.T) {
		manifest, err := os.ReadFile(kube.Chart(t, "examples", "ollama-sidecar.yaml"))
		require.NoError(t, err)
		objects := kube.Parse(t, string(manifest)).Objects
		for kind, api := range map[string]string{"ConfigMap": "/api/v1", "Service": "/api/v1", "Deployment": "/apis/apps/v1"} {
			assert.NoError(t, c.Core.RESTClient().Post().AbsPath(api, "namespaces/chat", strings.ToLower(kind)+"s").
				Param("fieldValidation", "Strict").Body(objects[kind][0]).Do(t.Context()).Error())
		}
	})

	t.Run("the account can only list its namespaces' pods", func(t *testing.T) {
		r, _ := c.Install(t, "strict", "agent-and-gateway", kube.Example(t, "agent-and-gateway"))
		account := kube.Client(t, c.Account(t, r))
		for namespace, allowed := range map[string]bool{"chat": true, "search": true, "strict": false, metav1.NamespaceAll: false} {
			_, err := account.Pods(namespace).List(t.Context(), metav1.ListOptions{})
			assert.Equal(t, !allowed, apierrors.IsForbidden(err), "pods in %q: %v", namespace, err)
		}
		_, err := account.Secrets("chat").List(t.Context(), metav1.ListOptions{})
		assert.True(t, apierrors.IsForbidden(err), err)

		r, _ = c.Install(t, "strict", "dynamo", kube.Example(t, "dynamo"))
		_, err = kube.Client(t, c.Account(t, r)).Pods(metav1.NamespaceAll).List(t.Context(), metav1.ListOptions{})
		assert.NoError(t, err)
	})
}
