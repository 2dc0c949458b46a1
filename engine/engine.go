// Package engine runs a plan's pod on Kubernetes. It knows nothing of the Drone server.
package engine

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon/metrics"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// Engine is a connection to a cluster, shared by all stages.
type Engine struct {
	client       *kube.Client
	metrics      *metrics.Metrics
	startTimeout time.Duration
	measure      bool
	placeholder  string
	ranges       *cache.Expiring
	// matched has the placements for which there has been a node lately.
	matched *cache.Expiring
	// tooLarge has, for a placement, the requests of the last pod that has waited reserveWait for a larger node.
	tooLarge    *cache.Expiring
	reserveWait time.Duration
	resizing    resizeSupport
	nodes       nodeUse
}

// New sends no request. Metrics may be nil.
func New(client *kube.Client, settings *config.Config, counters *metrics.Metrics) *Engine {
	return &Engine{
		client: client, metrics: counters, startTimeout: settings.Engine.StartTimeout.Value(), ranges: cache.NewExpiring(), matched: cache.NewExpiring(),
		resizing: resizeSupport{enabled: settings.Resources.Release}, measure: settings.Engine.Measure, placeholder: settings.Images.Placeholder,
		tooLarge: cache.NewExpiring(), reserveWait: settings.Resources.ReserveWait.Value(), nodes: nodeUse{nodes: map[string]*node{}},
	}
}

// Ping fails if the API server does not answer, or does not know the runner.
func (e *Engine) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	err := e.client.Core.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Error()
	if err != nil && !apierrors.IsForbidden(err) {
		return failure.Unreachable(e.client.Config.Host, err)
	}
	return nil
}

// rangesFresh spares a burst of stages a request each.
const rangesFresh = 5 * time.Second

// LimitRanges gives a namespace's ranges, or none if they cannot be read. The
// API server then has the last word.
func (e *Engine) LimitRanges(ctx context.Context, namespace string) []corev1.LimitRange {
	if cached, ok := e.ranges.Get(namespace); ok || e.client.Permissions.Lacks(kube.ListRanges, namespace) {
		ranges, _ := cached.([]corev1.LimitRange)
		return ranges
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	ranges, err := e.Inspector().LimitRanges(ctx, namespace)
	e.client.Permissions.Note(kube.ListRanges, namespace, err)
	if err == nil {
		e.ranges.Set(namespace, ranges, rangesFresh)
	}
	return ranges
}

// Observe tells hear of every change to a pod of this kind of runner in the
// namespace, or in all if it is empty, until ctx ends. Hear must not change the
// pod. An error means that the pods cannot be listed yet; the watch keeps trying.
func (e *Engine) Observe(ctx context.Context, namespace string, hear func(pod *corev1.Pod, gone bool)) error {
	informer := e.client.Pods.Use(ctx, namespace)
	informer.Subscribe(ctx, func(pod *corev1.Pod, gone bool) {
		if namespace == metav1.NamespaceAll || pod.Namespace == namespace {
			hear(pod, gone)
		}
	})
	return informer.Synced(ctx)
}

// Pods lists the pods that this kind of runner made in a namespace, or in all
// if it is empty. With old, it lists those of the old runner instead.
func (e *Engine) Pods(ctx context.Context, namespace string, old bool) ([]corev1.Pod, error) {
	selector := kube.OwnObjects
	if old {
		selector = "io.drone=true,io.drone.name,!" + plan.LabelManagedBy
	}
	list, err := e.client.Core.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	return list.Items, err
}

// Pod reads a pod afresh, and gives nil if it is gone.
func (e *Engine) Pod(ctx context.Context, namespace, name string) (pod *corev1.Pod, err error) {
	pod, err = kube.Read(ctx, func(ctx context.Context) (*corev1.Pod, error) {
		return e.client.Core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return pod, err
}

// StageNamespaces lists the per-stage namespaces, or none if the runner may not.
func (e *Engine) StageNamespaces(ctx context.Context) ([]corev1.Namespace, error) {
	if e.client.Permissions.Lacks(kube.ListNamespaces, "") {
		return nil, nil
	}
	list, err := e.client.Core.Namespaces().List(ctx, metav1.ListOptions{LabelSelector: kube.OwnObjects})
	e.client.Permissions.Note(kube.ListNamespaces, "", err)
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return list.Items, err
}
