// Package orphans finds the stages and pods that no runner holds. Informers feed
// a workqueue, and Reconcile takes a stage over or removes a pod that has none.
package orphans

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
)

// Controller watches the records of one Drone server's stages.
type Controller struct {
	runner *stage.Runner
	// resume takes a stage over. It may return before the stage has ended.
	resume func(context.Context, stage.Found) error
	log    *logrus.Entry
	index  *index
	queue  workqueue.TypedRateLimitingInterface[key]
	// watched has the namespaces whose pods are watched, with "" for all.
	watched sync.Map
}

// retryFirst is the first pause after a Reconcile that failed. They grow to DRONE_PRUNE_INTERVAL.
const retryFirst = time.Second

// New sends no request.
func New(runner *stage.Runner, resume func(context.Context, stage.Found) error, log *logrus.Entry) *Controller {
	return &Controller{runner: runner, resume: resume, log: log, index: newIndex(runner.Leases)}
}

const workers = 16

// Start begins to watch. It returns once it is known whether stages can have
// Leases, with a function that waits, after the end of ctx, for the last Reconcile.
func (c *Controller) Start(ctx context.Context) (awaitEnd func()) {
	interval := c.runner.Config.Prune.Interval.Value()
	c.queue = workqueue.NewTypedRateLimitingQueueWithConfig(workqueue.NewTypedItemExponentialFailureRateLimiter[key](retryFirst, interval),
		workqueue.TypedRateLimitingQueueConfig[key]{Clock: c.runner.Leases.Clock})
	context.AfterFunc(ctx, c.queue.ShutDown)
	if namespace := c.runner.Config.StateNamespace(); namespace == "" {
		c.log.Info("DRONE_STATE_NAMESPACE is not set, so a stage that has no pod does not survive its runner")
	} else if !c.watchLeases(ctx, namespace) {
		go wait.PollUntilContextCancel(ctx, kube.RecheckAfter, false, func(ctx context.Context) (bool, error) { //nolint:errcheck // it ends with ctx
			return c.watchLeases(ctx, namespace), nil
		})
	}
	for _, namespace := range c.runner.Config.BuildNamespaces() {
		go c.watchPods(ctx, namespace)
	}
	var all sync.WaitGroup
	all.Go(func() { wait.UntilWithContext(ctx, c.removeEmptyNamespaces, interval) })
	for range workers {
		all.Go(func() {
			for c.work(ctx) {
			}
		})
	}
	return all.Wait
}

// watchLeases returns when the Leases are listed, so that no pod is judged without its own, and no new stage passes one that waits.
func (c *Controller) watchLeases(ctx context.Context, namespace string) (enabled bool) {
	if !c.runner.Leases.Enable(ctx, namespace) {
		return false
	}
	informer := kube.Inform(ctx, &coordinationv1.Lease{}, c.runner.Leases.Objects(), metav1.ListOptions{LabelSelector: kube.OwnObjects})
	delivered := informer.Subscribe(ctx, func(object *coordinationv1.Lease, gone bool) {
		if lease, _, ok := c.runner.Leases.Keeper.Read(&object.ObjectMeta); ok {
			c.runner.Admission.Observe(object.Name, lease, gone)
		}
		c.queue.Add(c.index.putObject(object, gone))
	})
	if informer.Synced(ctx) == nil {
		delivered()
	}
	return true
}

// watchPods falls back on the namespaces that the settings name, if it may not watch all.
func (c *Controller) watchPods(ctx context.Context, namespace string) {
	c.watched.Store(namespace, true)
	err := c.runner.Engine.Observe(ctx, namespace, func(pod *corev1.Pod, gone bool) { c.queue.Add(c.index.putPod(pod, gone)) })
	if err == nil || ctx.Err() != nil {
		return
	}
	c.watched.Delete(namespace)
	log := c.log.WithError(err)
	if namespace != metav1.NamespaceAll {
		log.WithField("namespace", namespace).Warn("no permission to list and watch pods here, so pods that a runner leaves here are not found")
	} else {
		log.Warn("no permission to list and watch pods in all namespaces, so pods that a runner leaves are found only in those that the settings name")
		for _, named := range c.runner.Config.NamedNamespaces() {
			go c.watchPods(ctx, named)
		}
	}
}

// Watches reports whether a pod that a runner leaves in a namespace would be found.
func (c *Controller) Watches(namespace string) bool {
	return slices.ContainsFunc([]string{namespace, metav1.NamespaceAll}, func(name string) bool {
		_, watched := c.watched.Load(name)
		return watched
	})
}

// Traces gives the records of each stage, as they were last seen.
func (c *Controller) Traces() []lease.Traces { return c.index.stages() }

func (c *Controller) work(ctx context.Context) bool {
	key, stopped := c.queue.Get()
	if stopped || ctx.Err() != nil {
		return false
	}
	defer c.queue.Done(key)
	again, err := c.reconcile(ctx, key, nil)
	if err != nil {
		if c.queue.NumRequeues(key) == 0 && ctx.Err() == nil {
			c.log.WithError(err).WithField("stage.id", key.stage).Warn("cannot take over a stage that no runner holds; trying again later")
		}
		c.queue.AddRateLimited(key)
		return true
	}
	c.queue.Forget(key)
	if again > 0 {
		c.queue.AddAfter(key, again)
	}
	return true
}
