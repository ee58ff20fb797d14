//go:build e2e

package chart

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/e2e/internal/kube"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestUpgradeFromTheFirstRelease(t *testing.T) {
	c, dir := kube.Start(t), t.TempDir()
	testbed.Run(t, nil, "tar", "-xzf", "testdata/phasetree-0.1.0-dev.tgz", "-C", dir)
	addOperatorKinds(t, c)
	for _, namespace := range []string{"llm", "chat", "search"} {
		c.AddNamespace(t, namespace, nil)
	}
	old := filepath.Join(dir, "phasetree")
	files, err := filepath.Glob(filepath.Join(old, "ci", "*"))
	require.NoError(t, err)
	require.Len(t, files, 9)
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), "-values.yaml")
		t.Run(name, func(t *testing.T) {
			said, err := kube.Helm(t, "install", name, old, "--values", file, "--kubeconfig", c.Kubeconfig, "--namespace=llm")
			require.NoError(t, err, said)
			r, said := c.Install(t, "llm", name, "--values", file)
			assert.Contains(t, said, "REVISION: 2")
			assert.Equal(t, name+"-phasetree", r.StatefulSet.Name, "its volumes go by this name")
			validate(t, r, r.StatefulSet.Spec.Template.Spec)
			if name == "kafka" {
				kafka := configOf(t, r).Receivers.Kafka
				assert.Equal(t, []string{"phasetree-spans", "phasetree"}, append(kafka.Traces.Topics, kafka.Group), "records may wait there")
			}
		})
	}
}
