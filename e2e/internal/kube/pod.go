//go:build e2e

package kube

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// Pod is a pod's container, made ready to run as a process.
type Pod struct {
	Name, IP  string
	Env, Args []string
	Process   *testbed.Process
	ports     []corev1.ContainerPort
}

// Address is the host:port of a port, by its name.
func (p *Pod) Address(port string) string {
	i := slices.IndexFunc(p.ports, func(c corev1.ContainerPort) bool { return c.Name == port })
	return fmt.Sprintf("%s:%d", p.IP, p.ports[i].ContainerPort)
}

// Pod does a kubelet's work for one replica. With no namespaces to put it in,
// it rewrites two things in the config: mount paths to temporary folders, and
// the pod's own addresses to a loopback address of its own.
func (r Release) Pod(tb testing.TB, spec corev1.PodSpec, index int, secrets Credentials) *Pod {
	tb.Helper()
	container := spec.Containers[0]
	p := &Pod{Name: fmt.Sprintf("%s%s-%d", r.StatefulSet.Name, r.Deployment.Name, index), IP: fmt.Sprintf("127.0.2.%d", index+1), ports: container.Ports}

	root := tb.TempDir()
	moves := []string{"0.0.0.0", p.IP, "localhost", p.IP, r.StatefulSet.Name + "-pods." + r.StatefulSet.Namespace + ".svc", p.IP}
	for _, mount := range container.VolumeMounts {
		moves = append(moves, mount.MountPath, filepath.Join(root, mount.Name))
	}
	move := strings.NewReplacer(moves...).Replace
	for _, claim := range r.StatefulSet.Spec.VolumeClaimTemplates {
		require.NoError(tb, os.Mkdir(filepath.Join(root, claim.Name), 0o700))
	}
	for _, volume := range spec.Volumes {
		dir := filepath.Join(root, volume.Name)
		require.NoError(tb, os.Mkdir(dir, 0o700))
		switch {
		case volume.Secret != nil:
			require.NoError(tb, os.CopyFS(dir, os.DirFS(secrets.dir)))
		case volume.ConfigMap != nil:
			for name, text := range r.ConfigMaps[volume.ConfigMap.Name] {
				require.NoError(tb, os.WriteFile(filepath.Join(dir, name), []byte(move(text)), 0o600))
			}
		}
	}
	for _, arg := range container.Args {
		p.Args = append(p.Args, move(arg))
	}

	fields := map[string]string{
		"metadata.name": p.Name, "metadata.namespace": "default",
		"metadata.labels['apps.kubernetes.io/pod-index']": strconv.Itoa(index),
	}
	for _, env := range container.Env {
		value := env.Value
		switch from := env.ValueFrom; {
		case from != nil && from.FieldRef != nil:
			require.Contains(tb, fields, from.FieldRef.FieldPath)
			value = fields[from.FieldRef.FieldPath]
		case from != nil && r.Secrets[from.SecretKeyRef.Name] != nil:
			require.Contains(tb, r.Secrets[from.SecretKeyRef.Name], from.SecretKeyRef.Key)
			value = string(r.Secrets[from.SecretKeyRef.Name][from.SecretKeyRef.Key])
		case from != nil:
			data, err := os.ReadFile(secrets.File(from.SecretKeyRef.Key))
			require.NoError(tb, err)
			value = string(data)
		}
		p.Env = append(p.Env, env.Name+"="+value)
	}
	return p
}

// Run starts every replica of a release under its own service account, and
// waits for their readiness probes.
func (c *Cluster) Run(tb testing.TB, r Release, secrets Credentials) []*Pod {
	tb.Helper()
	spec, account := r.StatefulSet.Spec.Template.Spec, c.Account(tb, r)
	probe := spec.Containers[0].ReadinessProbe.HTTPGet
	pods := make([]*Pod, *r.StatefulSet.Spec.Replicas)
	for i := range pods {
		p := r.Pod(tb, spec, i, secrets)
		// An empty host keeps a test that runs in a pod away from that pod's cluster.
		p.Process = testbed.StartCollector(tb, append(p.Env, "KUBECONFIG="+account, "KUBERNETES_SERVICE_HOST="), p.Args...)
		testbed.AwaitPage(tb, "http://"+p.Address(probe.Port.StrVal)+probe.Path)
		pods[i] = p
	}
	return pods
}
