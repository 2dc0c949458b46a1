package engine

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
)

// Remove deletes the pod with all that belongs to it, and leaves it. With a grace that is not zero, its containers get
// the pod's grace period, and Remove waits that long at most for their end. Without, they get the kubelet's minimum of two seconds.
func (p *Pod) Remove(ctx context.Context, grace time.Duration) error {
	defer p.Leave()
	// No write may find the pod gone, and take that for a fault.
	if err := p.writer.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.writer.writing.Release(1)
	defer p.Leave() // before the semaphore is free, or a write that waits would show the lease a pod that is gone
	var secrets errgroup.Group
	if now := p.watcher.view(); now.Pod.Pod != nil {
		secrets.Go(func() error { return p.removeSecrets(ctx) })
		if grace > 0 {
			p.stopGently(ctx, grace)
		}
	}
	// The pod goes last, since its record is what leads another runner to the rest.
	var err error
	if p.plan.Namespace != nil {
		err = p.engine.RemoveNamespace(ctx, p.plan.Namespace.Name)
	}
	return errors.Join(err, p.engine.RemovePod(ctx, p.plan.Pod), secrets.Wait())
}

func (p *Pod) stopGently(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if p.api.pods().Delete(ctx, p.api.name, metav1.DeleteOptions{}) == nil {
		p.watcher.until(ctx, limit, func(v view) bool { return v.Gone || v.finished() })
	}
}

// Delete asks for the pod's deletion, with its grace period, and goes on watching it.
func (p *Pod) Delete(ctx context.Context) error {
	err := kube.Delete(ctx, func(ctx context.Context) error { return p.api.pods().Delete(ctx, p.api.name, metav1.DeleteOptions{}) })
	if err != nil {
		return p.api.refusal(err, "the removal of the pod", 0)
	}
	return nil
}

// Keep stops the pod's containers, deletes its Secrets, and leaves it for an operator to look at.
func (p *Pod) Keep(ctx context.Context) error {
	defer p.Leave()
	p.writer.with(func(d *desired) { d.stopped = true })
	return errors.Join(p.Flush(ctx), p.removeSecrets(ctx))
}

// removeSecrets does not wait for the garbage collector, which would get to them too.
func (p *Pod) removeSecrets(ctx context.Context) error {
	return p.engine.removeSecrets(ctx, p.api.namespace, p.plan.SecretNames())
}

func (e *Engine) removeSecrets(ctx context.Context, namespace string, names []string) error {
	var all errgroup.Group
	for _, name := range names {
		all.Go(func() error {
			return kube.Delete(ctx, func(ctx context.Context) error {
				return e.client.Core.Secrets(namespace).Delete(ctx, name, metav1.DeleteOptions{})
			})
		})
	}
	return all.Wait()
}

// RemovePod deletes a pod without waiting for its node, and the Secrets named.
func (e *Engine) RemovePod(ctx context.Context, pod *corev1.Pod, secrets ...string) error {
	if err := e.removeSecrets(ctx, pod.Namespace, secrets); err != nil {
		return err
	}
	return kube.Delete(ctx, func(ctx context.Context) error {
		return e.client.Core.Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
	})
}

// RemoveNamespace deletes a stage's namespace.
func (e *Engine) RemoveNamespace(ctx context.Context, name string) error {
	return kube.Delete(ctx, func(ctx context.Context) error {
		return e.client.Core.Namespaces().Delete(ctx, name, metav1.DeleteOptions{})
	})
}
