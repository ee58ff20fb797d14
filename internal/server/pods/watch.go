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
	Port   int
	Logger *zap.Logger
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
	target target.Target
	wanted bool
}

func (w *watcher) run(ctx context.Context, client cache.Getter, namespace string) {
	source := cache.NewFilteredListWatchFromClient(client, "pods", namespace, func(o *metav1.ListOptions) { o.LabelSelector = w.Selector })
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: w.reporting(source),
		ObjectType:    &corev1.Pod{},
		Transform:     w.digest,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(pod any) { w.update(&digest{}, pod.(*digest)) },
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
		w.Logger.Warn("Cannot watch pods; those already known are still scraped", zap.String("cause", err.Error()),
			zap.String("remedy", "check that the API server is reachable, and that the collector's account may list and watch pods"))
	default:
		w.Logger.Info("Watching pods again")
	}
}

func (w *watcher) digest(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	declared := declaredBy(pod.Labels)
	d := &digest{target: targetOf(pod, declared, w.Port)}
	d.Namespace, d.Name, d.ResourceVersion = pod.Namespace, pod.Name, pod.ResourceVersion
	// A pod that is not ready, or is being deleted, still has metrics and sends
	// spans. And no one means to scrape every pod of a cluster.
	d.wanted = pod.Status.Phase == corev1.PodRunning && pod.Status.PodIP != "" &&
		(declared.serves || w.Selector != "" || len(w.Namespaces) > 0)
	return d, nil
}

func (w *watcher) update(old, d *digest) {
	switch {
	case old.wanted == d.wanted && (old.target == d.target || !d.wanted):
	case d.wanted && d.target.URL.Host != "":
		w.targets.Put(d.target)
	case d.wanted:
		w.Logger.Warn("The pod is not scraped, since it names no port", zap.String("target", d.target.ID()),
			zap.String("remedy", "set kubernetes::port, the annotation prometheus.io/port or a containerPort"))
		fallthrough
	default:
		w.targets.Remove(d.target.ID())
	}
}

func (w *watcher) remove(object any) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	if d, ok := object.(*digest); ok {
		w.targets.Remove(d.target.ID())
	}
}
