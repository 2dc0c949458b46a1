package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
)

// Leftover is something that no runner holds.
type Leftover struct {
	// Name is "pod NAMESPACE/NAME" or "namespace NAME".
	Name, Why string
	remove    func(context.Context) error
}

// Search says where to look for leftovers.
type Search struct {
	Namespaces []string
	// OldRunner adds the pods of drone-runners/drone-runner-kube, which have no
	// lease, once they are older than OlderThan.
	OldRunner bool
	OlderThan time.Duration
}

// Leftovers changes nothing.
func (d *Daemon) Leftovers(ctx context.Context, search Search) (found []Leftover, err error) {
	if d.Engine, err = engine.Connect(d.Config, d.log, d.Metrics); err != nil {
		return nil, err
	}
	if err := d.Engine.Ping(ctx); err != nil {
		return nil, err
	}
	for _, namespace := range search.Namespaces {
		pods, err := d.Engine.Pods(ctx, namespace, false)
		var old []corev1.Pod
		if err == nil && search.OldRunner {
			old, err = d.Engine.Pods(ctx, namespace, true)
		}
		if err != nil {
			return nil, fmt.Errorf("%w. Name the namespaces to search with --namespace", err)
		}
		for i := range pods {
			found = append(found, d.leftoverOf(&pods[i])...)
		}
		for i := range old {
			found = append(found, d.oldLeftoverOf(&old[i], search.OlderThan)...)
		}
	}
	for _, name := range d.emptyNamespaces(ctx) {
		found = append(found, Leftover{"namespace " + name, "it never got its pod", func(ctx context.Context) error { return d.Engine.RemoveNamespace(ctx, name) }})
	}
	return found, nil
}

var errHeld = errors.New("a runner holds it again")

// leftoverOf leaves a stage that was handed over alone until its lease is up, so that a successor has time to start.
func (d *Daemon) leftoverOf(pod *corev1.Pod) []Leftover {
	lease, _, ok := d.Keeper.Read(&pod.ObjectMeta)
	if !ok || !lease.Lapsed() {
		return nil
	}
	o := orphan{Daemon: d, pod: pod, end: failure.Orphan("an operator pruned its pod")}
	why := fmt.Sprintf("its lease ran out %s ago", time.Since(lease.Until).Round(time.Second))
	return []Leftover{{podName(pod), why, func(ctx context.Context) error {
		if !lease.Ended {
			if err := d.server.Ping(ctx); err != nil {
				return err
			}
		}
		if err := o.carryOn(ctx, ctx); err != nil {
			return err
		}
		left, err := d.Engine.Pod(ctx, pod.Namespace, pod.Name)
		if err == nil && left != nil && left.DeletionTimestamp == nil {
			return errHeld
		}
		return err
	}}}
}

func (d *Daemon) oldLeftoverOf(pod *corev1.Pod, olderThan time.Duration) []Leftover {
	age := time.Since(pod.CreationTimestamp.Time)
	if age < olderThan || !plan.IsMadeUp(pod.Name) {
		return nil
	}
	secrets := []string{pod.Name}
	for _, pull := range pod.Spec.ImagePullSecrets {
		if plan.IsMadeUp(pull.Name) {
			secrets = append(secrets, pull.Name)
		}
	}
	return []Leftover{{podName(pod), fmt.Sprintf("the old runner made it %s ago", age.Round(time.Second)), func(ctx context.Context) error {
		if plan.IsMadeUp(pod.Namespace) {
			return d.Engine.RemoveNamespace(ctx, pod.Namespace)
		}
		return d.Engine.RemovePod(ctx, pod, secrets...)
	}}}
}

func podName(pod *corev1.Pod) string { return "pod " + pod.Namespace + "/" + pod.Name }

const removalsAtOnce = 16

// Remove ends the leftovers' stages and removes them. It gives an error, or nil, for each.
func Remove(ctx context.Context, leftovers []Leftover) []error {
	errs, room := make([]error, len(leftovers)), make(chan struct{}, removalsAtOnce)
	var all sync.WaitGroup
	for i, leftover := range leftovers {
		room <- struct{}{}
		all.Go(func() {
			errs[i] = leftover.remove(ctx)
			<-room
		})
	}
	all.Wait()
	return errs
}
