package pods

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasetree/phasetree/internal/server/target"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// changes turns what Watch reports into lines.
type changes chan string

func (c changes) Put(t target.Target) { c <- fmt.Sprintf("put %s %s", t.ID(), t.Role) }
func (c changes) Remove(id string)    { c <- "remove " + id }

func (c changes) expect(t *testing.T, want string) {
	t.Helper()
	select {
	case got := <-c:
		require.Equal(t, want, got)
	case <-time.After(testbed.Patience):
		require.Fail(t, "no change", want)
	}
}

func watchServer(t *testing.T, settings Settings, handler http.HandlerFunc) (changes, *observer.ObservedLogs) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Setenv("KUBECONFIG", testbed.WriteFile(t, "kubeconfig", fmt.Sprintf(
		"{clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}], current-context: c}", server.URL)))
	client, err := Connect()
	require.NoError(t, err)
	core, logs := observer.New(zap.InfoLevel)
	settings.Logger, settings.Faults = zap.New(core), cmp.Or(settings.Faults, new(Faults))
	ctx, cancel := context.WithCancel(t.Context())
	got := make(changes, 16)
	var wg sync.WaitGroup
	wg.Go(func() { Watch(ctx, client, settings, got) })
	t.Cleanup(func() {
		cancel()
		wg.Wait()
		server.Close()
	})
	return got, logs
}

type event struct {
	Type   string      `json:"type"`
	Object *corev1.Pod `json:"object"`
}

// apiServer starts a watch with the given pods, as Kubernetes 1.35 does, and then sends events.
func apiServer(t *testing.T, path, selector string, events chan event, pods ...*corev1.Pod) http.HandlerFunc {
	t.Helper()
	return func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, [2]string{path, selector}, [2]string{r.URL.Path, r.URL.Query().Get("labelSelector")})
		w.Header().Set("Content-Type", "application/json")
		send := func(e event) {
			assert.NoError(t, json.NewEncoder(w).Encode(e))
			assert.NoError(t, http.NewResponseController(w).Flush())
		}
		for _, pod := range pods {
			send(event{"ADDED", pod})
		}
		end := running("")
		end.ResourceVersion, end.Annotations = "1", texts{metav1.InitialEventsAnnotationKey: "true"}
		send(event{"BOOKMARK", end})
		for {
			select {
			case e := <-events:
				send(e)
			case <-r.Context().Done():
				return
			}
		}
	}
}

func TestWatch(t *testing.T) {
	events, pod := make(chan event), running("a", container("e", 8000))
	var faults Faults
	got, logs := watchServer(t, Settings{Namespaces: []string{"llm", "llm"}, Selector: "app=e", Faults: &faults},
		apiServer(t, "/api/v1/namespaces/llm/pods", "app=e", events, pod))
	got.expect(t, "put llm.a ")

	pending := running("b", container("e", 8000))
	pending.Status = corev1.PodStatus{Phase: corev1.PodPending}
	events <- event{"ADDED", pending}
	events <- event{"MODIFIED", pod}
	relabelled := pod.DeepCopy()
	relabelled.Labels = texts{"llm-d.ai/role": "decode"}
	events <- event{"MODIFIED", relabelled}
	got.expect(t, "put llm.a decode")

	events <- event{"MODIFIED", running("b", container("e", 8000))}
	got.expect(t, "put llm.b ")
	failed := running("b", container("e", 8000))
	failed.Status.Phase = corev1.PodFailed
	events <- event{"MODIFIED", failed}
	got.expect(t, "remove llm.b")

	events <- event{"ADDED", running("portless")}
	events <- event{"MODIFIED", running("portless")}
	events <- event{"DELETED", relabelled}
	got.expect(t, "remove llm.a")
	assert.Equal(t, 1, logs.Len())
	assert.EqualValues(t, 1, faults.Portless.Load())

	two := running("portless")
	two.Annotations = texts{"phasetree.io/ports": "1,2"}
	events <- event{"MODIFIED", two}
	events <- event{"DELETED", two}
	for _, want := range []string{"put llm.portless:1 ", "put llm.portless:2 ", "remove llm.portless:1", "remove llm.portless:2"} {
		got.expect(t, want)
	}
	assert.Zero(t, faults.Portless.Load())
}

func TestAWholeClusterGivesOnlyLabelledPods(t *testing.T) {
	events, labelled := make(chan event), running("engine", container("e", 8000))
	labelled.Labels = texts{"phasetree.io/engine": "vllm"}
	got, _ := watchServer(t, Settings{}, apiServer(t, "/api/v1/pods", "", events, running("database", container("db", 5432))))
	events <- event{"ADDED", labelled}
	got.expect(t, "put llm.engine ")
}

func TestForbiddenIsLoggedOnce(t *testing.T) {
	requests := make(changes, 16)
	var faults Faults
	_, logs := watchServer(t, Settings{Faults: &faults}, func(w http.ResponseWriter, _ *http.Request) {
		requests <- "refused"
		w.WriteHeader(http.StatusForbidden)
	})
	for range 3 {
		requests.expect(t, "refused")
	}
	require.Equal(t, 1, logs.Len())
	assert.EqualValues(t, 1, faults.Watches.Load())
	assert.Contains(t, logs.All()[0].ContextMap()["remedy"], "list and watch pods")
}
