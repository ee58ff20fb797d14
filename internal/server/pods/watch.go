// Package pods finds targets among the pods of a Kubernetes cluster.
package pods

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/phasetree/phasetree/internal/server/target"
)

// Settings say which pods are targets.
type Settings struct {
	// Namespaces is empty for all of them.
	Namespaces []string
	Selector   string
	// Port is 0 if each pod's is to be found.
	Port int
	// Scheme is empty if each pod's is to be found.
	Scheme string
	Faults *Faults
	Logger *zap.Logger
}

// Faults counts what now keeps pods from being targets.
type Faults struct {
	// Watches are the namespaces that cannot be watched.
	Watches atomic.Int64
	// Portless are the pods that name no port.
	Portless atomic.Int64
}

// Targets is told of pods as they come, change and go.
type Targets interface {
	Put(target.Target)
	Remove(id string)
}

// Connect makes a client for the cluster that kubectl would use or, without a
// kubeconfig, the one that this process runs in. It knows only the core types:
// the full client set would add every API group to the program.
func Connect() (*rest.RESTClient, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("kubernetes: run in a pod with a service account token, or set KUBECONFIG: %w", err)
	}
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	return rest.RESTClientFor(config)
}

// Watch keeps targets up to date until ctx ends. While the API server is away,
// the known pods stay.
func Watch(ctx context.Context, client cache.Getter, settings Settings, targets Targets) {
	namespaces := slices.Compact(slices.Sorted(slices.Values(settings.Namespaces)))
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	var wg sync.WaitGroup
	for _, namespace := range namespaces {
		w := &watcher{Settings: settings, targets: targets}
		w.Logger = w.Logger.With(zap.String("namespace", namespace))
		wg.Go(func() { w.run(ctx, client, namespace) })
	}
	wg.Wait()
}

// watcher follows one namespace, or all.
type watcher struct {
	Settings
	targets Targets
	failing atomic.Bool
}

// digest is all that the informer keeps of a pod; a whole one is tens of kilobytes.
type digest struct {
	metav1.PartialObjectMetadata
	targets  []target.Target
	portless bool
}

func (w *watcher) run(ctx context.Context, client cache.Getter, namespace string) {
	source := cache.NewFilteredListWatchFromClient(client, "pods", namespace, func(o *metav1.ListOptions) { o.LabelSelector = w.Selector })
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: w.reporting(source),
		ObjectType:    &corev1.Pod{},
		Transform:     w.digest,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(pod any) { w.update(new(digest), pod.(*digest)) },
			UpdateFunc: func(old, pod any) { w.update(old.(*digest), pod.(*digest)) },
			DeleteFunc: w.remove,
		},
	})
	// The client would print each retry to stderr, past the collector's log.
	informer.RunWithContext(logr.NewContext(ctx, logr.Discard()))
}

// reporting logs when the API server stops and starts answering.
func (w *watcher) reporting(source *cache.ListWatch) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			list, err := source.ListWithContext(ctx, o)
			if err != nil {
				w.note(ctx, err)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			events, err := source.WatchWithContext(ctx, o)
			// An older server refuses to start a watch with a list; the client then lists.
			if !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) {
				w.note(ctx, err)
			}
			return events, err
		},
	}
}

func (w *watcher) note(ctx context.Context, err error) {
	switch {
	case ctx.Err() != nil || w.failing.Swap(err != nil) == (err != nil):
	case err != nil:
		w.Faults.Watches.Add(1)
		w.Logger.Warn("Cannot watch pods; those already known are still scraped", zap.String("cause", err.Error()),
			zap.String("remedy", "check that the API server is reachable, and that the collector's account may list and watch pods"))
	default:
		w.Faults.Watches.Add(-1)
		w.Logger.Info("Watching pods again")
	}
}

func (w *watcher) digest(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	d := new(digest)
	d.Namespace, d.Name, d.ResourceVersion = pod.Namespace, pod.Name, pod.ResourceVersion
	// A pod that is not ready, or is being deleted, still has metrics and sends
	// spans. And no one means to scrape every pod of a cluster.
	if pod.Status.Phase == corev1.PodRunning && pod.Status.PodIP != "" && (declaredBy(pod.Labels).serves || w.Selector != "" || len(w.Namespaces) > 0) {
		d.targets = w.TargetsOf(pod)
		d.portless = len(d.targets) == 0 && !mayBeHeadless(pod)
	}
	return d, nil
}

func (w *watcher) update(old, d *digest) {
	for _, was := range old.targets {
		if !slices.ContainsFunc(d.targets, func(t target.Target) bool { return t.ID() == was.ID() }) {
			w.targets.Remove(was.ID())
		}
	}
	for _, t := range d.targets {
		if !slices.Contains(old.targets, t) {
			w.targets.Put(t)
		}
	}
	switch {
	case d.portless == old.portless:
	case d.portless:
		w.Faults.Portless.Add(1)
		w.Logger.Warn("The pod is not scraped, since it names no port", zap.String("pod", d.Namespace+"/"+d.Name),
			zap.String("remedy", "set kubernetes::port, the annotation prometheus.io/port or a containerPort"))
	default:
		w.Faults.Portless.Add(-1)
	}
}

func (w *watcher) remove(object any) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	if d, ok := object.(*digest); ok {
		w.update(d, new(digest))
	}
}
