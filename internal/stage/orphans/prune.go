package orphans

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
)

// Leftover is something that no runner holds.
type Leftover struct {
	// Name is "pod NAMESPACE/NAME", "lease NAMESPACE/NAME" or "namespace NAME".
	Name, Why string
	remove    func(context.Context) error
}

// Search says where to look for leftovers.
type Search struct {
	// Namespaces is empty for those of the settings, and the stages that have no pod there.
	Namespaces []string
	// OldRunner adds the pods of drone-runners/drone-runner-kube, which have no
	// lease, once they are older than OlderThan.
	OldRunner bool
	OlderThan time.Duration
}

// Leftovers lists once what Start would watch, and changes nothing.
func (c *Controller) Leftovers(ctx context.Context, search Search) (found []Leftover, err error) {
	if namespace := c.runner.Config.StateNamespace(); namespace != "" && c.runner.Leases.Enable(ctx, namespace) {
		list, err := c.runner.Leases.Objects().List(ctx, metav1.ListOptions{LabelSelector: kube.OwnObjects})
		if err != nil {
			return nil, err
		}
		for i := range list.Items {
			c.index.putObject(&list.Items[i], false)
		}
	}
	namespaces := search.Namespaces
	if len(namespaces) == 0 {
		namespaces = c.runner.Config.BuildNamespaces()
	}
	for _, namespace := range namespaces {
		pods, err := c.runner.Engine.Pods(ctx, namespace, false)
		var old []corev1.Pod
		if err == nil && search.OldRunner {
			old, err = c.runner.Engine.Pods(ctx, namespace, true)
		}
		if err != nil {
			return nil, fmt.Errorf("%w. Name the namespaces to search with --namespace", err)
		}
		for i := range pods {
			c.index.putPod(&pods[i], false)
		}
		for i := range old {
			found = append(found, c.oldLeftoverOf(&old[i], search.OlderThan)...)
		}
	}
	for under := range c.index.entries {
		found = append(found, c.leftoverOf(under, len(search.Namespaces) > 0)...)
	}
	for _, name := range c.emptyNamespaces(ctx) {
		found = append(found, Leftover{"namespace " + name, "it never got its pod", func(ctx context.Context) error { return c.runner.Engine.RemoveNamespace(ctx, name) }})
	}
	slices.SortFunc(found, func(a, b Leftover) int { return strings.Compare(a.Name, b.Name) })
	return found, nil
}

var errHeld = errors.New("a runner holds it again")

// leftoverOf leaves a stage that was handed over alone until its lease is up, so that a successor has time to start.
func (c *Controller) leftoverOf(under key, needsPod bool) []Leftover {
	now, traces := c.runner.Leases.Clock.Now(), c.index.get(under).traces()
	latest := traces.Latest()
	kind, shown := "pod", latest.Pod
	if shown == nil {
		kind, shown = "lease", latest.Object
	}
	if needsPod && latest.Pod == nil || !latest.Lease.Lapsed(now) || traces.FreeAt().After(now) {
		return nil
	}
	why := fmt.Sprintf("its lease ran out %s ago", now.Sub(latest.Lease.Until).Round(time.Second))
	return []Leftover{{kind + " " + shown.Namespace + "/" + shown.Name, why, func(ctx context.Context) error {
		for range 2 {
			again, err := c.reconcile(ctx, under, failure.Orphan("an operator pruned it"))
			if again == 0 {
				return err
			}
			retry.Sleep(ctx, min(again, secondLook))
		}
		return errHeld
	}}}
}

func (c *Controller) oldLeftoverOf(pod *corev1.Pod, olderThan time.Duration) []Leftover {
	age := c.runner.Leases.Clock.Since(pod.CreationTimestamp.Time)
	if age < olderThan || !plan.IsMadeUp(pod.Name) {
		return nil
	}
	secrets := []string{pod.Name}
	for _, pull := range pod.Spec.ImagePullSecrets {
		if plan.IsMadeUp(pull.Name) {
			secrets = append(secrets, pull.Name)
		}
	}
	return []Leftover{{"pod " + pod.Namespace + "/" + pod.Name, fmt.Sprintf("the old runner made it %s ago", age.Round(time.Second)), func(ctx context.Context) error {
		if plan.IsMadeUp(pod.Namespace) {
			return c.runner.Engine.RemoveNamespace(ctx, pod.Namespace)
		}
		return c.runner.Engine.RemovePod(ctx, pod, secrets...)
	}}}
}

// Remove ends the leftovers' stages and removes them. It gives an error, or nil, for each.
func Remove(ctx context.Context, leftovers []Leftover) []error {
	errs := make([]error, len(leftovers))
	var all errgroup.Group
	all.SetLimit(workers)
	for i, leftover := range leftovers {
		all.Go(func() error { errs[i] = leftover.remove(ctx); return nil })
	}
	_ = all.Wait() // none fails
	return errs
}
