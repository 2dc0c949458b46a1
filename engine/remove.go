package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
)

// stopWithin bounds the wait for a pod's containers to heed SIGTERM. A pod on a dead node never does.
const stopWithin = 7 * time.Second

// Remove deletes the pod with all that belongs to it, and leaves it. With
// gentle, steps that still run get the pod's grace period; without, the
// kubelet's least, which is two seconds.
func (p *Pod) Remove(ctx context.Context, gentle bool) error {
	defer p.Leave()
	p.writes.serial.Lock() // no write may find the pod gone, and take that for a fault
	defer p.writes.serial.Unlock()
	var secretsErr error
	var secrets sync.WaitGroup
	if now := p.look(); now.Pod.Pod != nil {
		secrets.Go(func() { secretsErr = p.removeSecrets(ctx) })
		if gentle && now.fault == nil && slices.ContainsFunc(p.plan.Steps, now.started) {
			p.stopGently(ctx)
		}
	}
	// The pod goes last, since its record is what leads another runner to the rest.
	var namespaceErr error
	if p.plan.Namespace != nil {
		namespaceErr = p.engine.RemoveNamespace(ctx, p.plan.Namespace.Name)
	}
	podErr := p.engine.RemovePod(ctx, p.plan.Pod)
	secrets.Wait()
	return errors.Join(namespaceErr, podErr, secretsErr)
}

func (p *Pod) stopGently(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stopWithin)
	defer cancel()
	if p.engine.core.Pods(p.plan.Pod.Namespace).Delete(ctx, p.plan.Pod.Name, metav1.DeleteOptions{}) == nil {
		p.until(ctx, stopWithin, func(v view) bool { return v.Gone || v.finished() })
	}
}

// Keep stops the pod's containers, deletes its Secrets, and leaves it for an operator to look at.
func (p *Pod) Keep(ctx context.Context) error {
	defer p.Leave()
	p.want(func(w *wanted) { w.stopped = true })
	return errors.Join(p.Flush(ctx), p.removeSecrets(ctx))
}

// removeSecrets does not wait for the garbage collector, which would get to them too.
func (p *Pod) removeSecrets(ctx context.Context) error {
	errs := make([]error, len(p.plan.Secrets))
	var all sync.WaitGroup
	for i, secret := range p.plan.Secrets {
		all.Go(func() { errs[i] = p.engine.removeSecret(ctx, p.plan.Pod.Namespace, secret.Object.Name) })
	}
	all.Wait()
	return errors.Join(errs...)
}

func (e *Engine) removeSecret(ctx context.Context, namespace, name string) error {
	return remove(ctx, func(ctx context.Context) error {
		return e.core.Secrets(namespace).Delete(ctx, name, metav1.DeleteOptions{})
	})
}

// RemovePod deletes a pod without waiting for its node, and the Secrets named.
func (e *Engine) RemovePod(ctx context.Context, pod *corev1.Pod, secrets ...string) error {
	for _, secret := range secrets {
		if err := e.removeSecret(ctx, pod.Namespace, secret); err != nil {
			return err
		}
	}
	return remove(ctx, func(ctx context.Context) error {
		return e.core.Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
	})
}

// RemoveNamespace deletes a stage's namespace.
func (e *Engine) RemoveNamespace(ctx context.Context, name string) error {
	return remove(ctx, func(ctx context.Context) error { return e.core.Namespaces().Delete(ctx, name, metav1.DeleteOptions{}) })
}

func remove(ctx context.Context, request func(context.Context) error) error {
	// A conflict is a namespace that is being deleted already.
	if err := persist(ctx, passing, request); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return err
	}
	return nil
}

// Pods lists the pods that this kind of runner made in a namespace, or in all
// if it is empty. With old, it lists those of the old runner instead.
func (e *Engine) Pods(ctx context.Context, namespace string, old bool) ([]corev1.Pod, error) {
	selector := ownObjects
	if old {
		selector = "io.drone=true,io.drone.name,!" + plan.LabelManagedBy
	}
	list, err := e.core.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Pod reads a pod afresh, and gives nil if it is gone.
func (e *Engine) Pod(ctx context.Context, namespace, name string) (pod *corev1.Pod, err error) {
	err = persist(ctx, passing, func(ctx context.Context) error {
		pod, err = e.core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return pod, err
}

// StageNamespaces lists the per-stage namespaces, or none if the runner may not.
func (e *Engine) StageNamespaces(ctx context.Context) ([]corev1.Namespace, error) {
	if e.permissions.lacks(listNamespaces, "") {
		return nil, nil
	}
	list, err := e.core.Namespaces().List(ctx, metav1.ListOptions{LabelSelector: ownObjects})
	if e.permissions.note(listNamespaces, "", err); apierrors.IsForbidden(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return list.Items, nil
}
