package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
)

// Create makes the plan's objects. The Secrets come after the pod, because
// they are owned by it and the old Role cannot update them.
func (p *Pod) Create(ctx context.Context, log Log) error {
	c := &creation{Pod: p}
	return c.run(ctx, log, func(ctx context.Context) error {
		if err := c.createNamespace(ctx); err != nil {
			return err
		}
		if err := p.informer.synced(ctx); err != nil {
			return p.refusal(err, "the watch of pods")
		}
		if err := c.createPod(ctx); err != nil {
			return err
		}
		p.spawn(p.keepWriting)
		return c.createSecrets(ctx)
	})
}

// Adopt takes over the plan's pod, which exists. It fails if the holder's
// stamp does, so of several runners that try at once only one succeeds.
func (p *Pod) Adopt(ctx context.Context) error {
	p.observe(p.plan.Pod, false)
	p.resumeWord(p.plan.Pod)
	if err := p.informer.synced(ctx); err != nil {
		return err
	}
	if err := p.Flush(ctx); err != nil && !p.look().Gone { // a pod that is gone still has a stage to end
		return err
	}
	p.spawn(p.keepWriting)
	return nil
}

// Complete makes the Secrets of an adopted pod that has started nothing, in
// case its runner died before it had made them all.
func (p *Pod) Complete(ctx context.Context, secrets []plan.Secret, log Log) error {
	if now := p.look(); now.fault != nil || now.placed() {
		return nil
	}
	p.plan.Secrets = secrets
	c := &creation{Pod: p}
	return c.run(ctx, log, c.createSecrets)
}

// creation is one call of Create or Complete.
type creation struct {
	*Pod
	// trouble is the last answer that made a request worth repeating.
	trouble atomic.Pointer[error]
}

// run bounds create by the start timeout, and tells the log if it takes long.
func (c *creation) run(ctx context.Context, log Log, create func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, c.engine.startTimeout)
	defer cancel()
	defer noteLater(log, c.wait)()
	err := create(bounded)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (c *creation) wait() string {
	const wait = "waiting for the Kubernetes API server"
	if err := c.trouble.Load(); err != nil {
		return fmt.Sprintf("%s: %v", wait, withoutURL(*err))
	}
	return wait
}

func (c *creation) createNamespace(ctx context.Context) error {
	if c.plan.Namespace == nil {
		return nil
	}
	return c.create(ctx, "the namespace", func(ctx context.Context) error {
		_, err := c.engine.core.Namespaces().Create(ctx, c.plan.Namespace, metav1.CreateOptions{})
		return err
	})
}

func (c *creation) createPod(ctx context.Context) error {
	pods := c.engine.core.Pods(c.plan.Pod.Namespace)
	return c.create(ctx, "the pod", func(ctx context.Context) error {
		pod := c.plan.Pod.DeepCopy()
		c.firstWord(pod)
		if err := c.holder.Stamp(pod); err != nil {
			return err
		}
		made, err := pods.Create(ctx, pod, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			made, err = pods.Get(ctx, pod.Name, metav1.GetOptions{})
		}
		if err == nil {
			c.observe(made, false)
		}
		return err
	})
}

// createSecrets makes the mounted Secret last. No container starts before that
// one is there, and one that starts without its variables waits for seconds.
func (c *creation) createSecrets(ctx context.Context) error {
	if len(c.plan.Secrets) == 0 {
		return nil
	}
	last := len(c.plan.Secrets) - 1
	var group errgroup.Group
	for _, secret := range c.plan.Secrets[:last] {
		group.Go(func() error { return c.createSecret(ctx, secret.Object) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return c.createSecret(ctx, c.plan.Secrets[last].Object)
}

func (c *creation) createSecret(ctx context.Context, secret *corev1.Secret) error {
	pod, owned := c.look(), *secret
	owned.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}}
	return c.create(ctx, "a Secret", func(ctx context.Context) error {
		_, err := c.engine.core.Secrets(pod.Namespace).Create(ctx, &owned, metav1.CreateOptions{})
		return err
	})
}

// create makes one object. Names are fresh, so one that exists already was
// made by an earlier try whose answer was lost.
func (c *creation) create(ctx context.Context, what string, request func(context.Context) error) error {
	err := persist(ctx, func(err error) bool {
		c.trouble.Store(&err)
		return worthCreatingAgain(err)
	}, request)
	if err == nil || apierrors.IsAlreadyExists(err) {
		return nil
	}
	return c.refusal(err, what)
}

// A new namespace gets its service account, and a new quota its figures, a
// moment after it is made. A conflict is two pods charging one quota at once.
func worthCreatingAgain(err error) bool {
	return passing(err) || apierrors.IsConflict(err) ||
		strings.Contains(err.Error(), `serviceaccount "default" not found`) ||
		strings.Contains(err.Error(), "status unknown for quota")
}

func (p *Pod) refusal(err error, what string) *failure.Failure {
	var answer apierrors.APIStatus
	if !errors.As(err, &answer) {
		return failure.Unreachable(p.engine.rest.Host, errors.New(withoutURL(err)))
	}
	return failure.Refusal(answer.(error), what, p.plan.Pod.Namespace, len(p.plan.Secrets)) // errors.As found it among errors
}
