//go:build e2e

// Package kube runs the chart where no container can run: a real API server
// takes its objects, and its pods become processes on loopback addresses.
package kube

import (
	"crypto/rand"
	"fmt"
	"net/netip"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// Cluster is an API server with RBAC, and with no controllers or nodes.
type Cluster struct {
	// Core is an administrator's client.
	Core       *coreclient.CoreV1Client
	Kubeconfig string
	url, ca    string
	ports      string
}

// Start starts a cluster that ends with the test.
func Start(tb testing.TB) *Cluster {
	tb.Helper()
	etcd, peers := "http://"+testbed.FreeAddress(tb), "http://"+testbed.FreeAddress(tb)
	testbed.Start(tb, nil, testbed.Tool(tb, "etcd"), "--data-dir", filepath.Join(tb.TempDir(), "etcd"),
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", peers)

	address, token, keys := testbed.FreeAddress(tb), rand.Text(), NewCredentials(tb)
	c := &Cluster{url: "https://" + address, ca: keys.File("ca.crt")}
	server := testbed.Start(tb, nil, testbed.Tool(tb, "kube-apiserver"),
		"--etcd-servers="+etcd, "--watch-cache=false", // It needs a newer etcd.
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+testbed.Port(address),
		"--endpoint-reconciler-type=none", // It refuses loopback.
		"--service-cluster-ip-range=10.0.0.0/24",
		"--tls-cert-file="+keys.File("tls.crt"), "--tls-private-key-file="+keys.File("tls.key"),
		"--authorization-mode=RBAC", "--token-auth-file="+testbed.WriteFile(tb, "tokens", token+",admin,1,system:masters\n"),
		"--disable-admission-plugins=ServiceAccount", // Nothing makes default accounts.
		"--service-account-issuer="+c.url, "--service-account-key-file="+keys.File("tls.crt"),
		"--service-account-signing-key-file="+keys.File("tls.key"))
	tb.Cleanup(func() { server.Stop(syscall.SIGKILL) }) // It would wait for open watches.

	c.Kubeconfig = c.kubeconfig(tb, token)
	c.Core = Client(tb, c.Kubeconfig)
	testbed.Until(tb, func(t *assert.CollectT) {
		assert.NoError(t, c.Core.RESTClient().Get().AbsPath("/readyz").Do(tb.Context()).Error())
	})
	return c
}

// Client acts as the user of a kubeconfig.
func Client(tb testing.TB, kubeconfig string) *coreclient.CoreV1Client {
	tb.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(tb, err)
	config.QPS = -1
	client, err := coreclient.NewForConfig(config)
	require.NoError(tb, err)
	return client
}

func (c *Cluster) kubeconfig(tb testing.TB, token string) string {
	tb.Helper()
	return testbed.WriteFile(tb, "kubeconfig", fmt.Sprintf(`
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
`, c.url, c.ca, token))
}

// Account returns a kubeconfig for the service account of a release's pods.
func (c *Cluster) Account(tb testing.TB, r Release) string {
	tb.Helper()
	token, err := c.Core.ServiceAccounts(r.StatefulSet.Namespace).CreateToken(tb.Context(),
		r.StatefulSet.Spec.Template.Spec.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(tb, err)
	return c.kubeconfig(tb, token.Status.Token)
}

// AddNamespace makes a namespace.
func (c *Cluster) AddNamespace(tb testing.TB, name string, labels map[string]string) {
	tb.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	_, err := c.Core.Namespaces().Create(tb.Context(), namespace, metav1.CreateOptions{})
	require.NoError(tb, err)
}

// AddPod makes a running pod that stands for a server of the test. It declares the server's port, unless that is 0 or others are given.
func (c *Cluster) AddPod(tb testing.TB, meta metav1.ObjectMeta, server netip.AddrPort, ports ...corev1.ContainerPort) {
	tb.Helper()
	pods := c.Core.Pods(meta.Namespace)
	if len(ports) == 0 && server.Port() != 0 {
		ports = []corev1.ContainerPort{{ContainerPort: int32(server.Port())}}
	}
	pod, err := pods.Create(tb.Context(), &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{Containers: []corev1.Container{
		{Name: "engine", Image: "none", Ports: ports},
	}}}, metav1.CreateOptions{})
	require.NoError(tb, err)
	pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, server.Addr().String()
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	_, err = pods.UpdateStatus(tb.Context(), pod, metav1.UpdateOptions{})
	require.NoError(tb, err)
}
