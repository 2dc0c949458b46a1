package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// Create makes the plan's objects. The Secrets come after the pod, because
// they are owned by it and the old Role cannot update them. A pod that is stored with a fault,
// such as the loss of its user namespace, gets none, and so nothing can start in it.
func (p *Pod) Create(ctx context.Context, log Log) error {
	return p.creating(ctx, log, func(ctx context.Context, c *creator) error {
		if err := c.createNamespace(ctx, p.plan.Namespace); err != nil {
			return err
		}
		if err := p.informer.Synced(ctx); err != nil {
			return p.api.refusal(err, "the watch of pods", 0)
		}
		pod := p.plan.Pod.DeepCopy()
		pod.Annotations[plan.AnnotationGate] = p.starter.firstSignal()
		made, err := c.createPod(ctx, pod, p.writer.holder)
		if refusal, ok := errors.AsType[*failure.Failure](err); ok {
			refusal.HeldByBuilds = refusal.QuotaFull && p.othersHoldQuota()
			return failure.Pod{Pod: pod, Steps: p.plan.Steps}.ConfinementRefused(refusal)
		} else if err != nil {
			return err
		}
		p.watcher.observe(made, false)
		p.writer.pacer.Writing()
		p.spawn(p.writer.run)
		if p.Fault() != nil {
			return nil // the StartWatch shows it
		}
		return c.createSecrets(ctx, made)
	})
}

// Adopt takes over the plan's pod, which exists. It fails if the holder's
// stamp does, so of several runners that try at once only one succeeds.
func (p *Pod) Adopt(ctx context.Context) error {
	p.watcher.observe(p.plan.Pod, false)
	if err := p.informer.Synced(ctx); err != nil {
		return err
	}
	if err := p.Flush(ctx); err != nil && !p.watcher.view().Gone { // a pod that is gone still has a stage to end
		return err
	}
	// What an earlier holder has opened stays open.
	p.writer.with(func(d *desired) { d.open.Insert(script.Opened(p.watcher.view().Annotations[plan.AnnotationGate])...) })
	p.spawn(p.writer.run)
	return nil
}

// Complete makes the Secrets that the pod still lacks.
func (p *Pod) Complete(ctx context.Context, secrets []plan.Secret, log Log) error {
	now := p.watcher.view()
	if now.fault != nil || len(secrets) == 0 {
		return nil
	}
	p.plan.Secrets = secrets
	return p.creating(ctx, log, func(ctx context.Context, c *creator) error { return c.createSecrets(ctx, now.Pod.Pod) })
}

// creating bounds create by the start timeout, and tells the log if it takes long.
func (p *Pod) creating(ctx context.Context, log Log, create func(context.Context, *creator) error) error {
	bounded, cancel := context.WithTimeout(ctx, p.engine.startTimeout)
	defer cancel()
	c := &creator{api: p.api, secrets: p.plan.Secrets}
	defer time.AfterFunc(quietWait, func() { log.Note(c.wait()) }).Stop()
	err := create(bounded, c)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// creator makes a pod's objects. Names are fresh, so one that exists already
// was made by an earlier try whose answer was lost.
type creator struct {
	api     podAPI
	secrets []plan.Secret
	lastErr atomic.Pointer[error]
}

func (c *creator) wait() string {
	const wait = "waiting for the Kubernetes API server"
	if err := c.lastErr.Load(); err != nil {
		return fmt.Sprintf("%s: %v", wait, kube.WithoutURL(*err))
	}
	return wait
}

func (c *creator) createNamespace(ctx context.Context, namespace *corev1.Namespace) error {
	if namespace == nil {
		return nil
	}
	return c.create(ctx, "the namespace", func(ctx context.Context) error {
		_, err := c.api.client.Core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
		return err
	})
}

func (c *creator) createPod(ctx context.Context, pod *corev1.Pod, holder Holder) (made *corev1.Pod, err error) {
	err = c.create(ctx, "the pod", func(ctx context.Context) error {
		if err := holder.Stamp(pod); err != nil {
			return errors.Join(errNotHeld, err)
		}
		if err := c.api.fitProbesToMesh(ctx, pod); err != nil {
			return err
		}
		made, err = c.api.pods().Create(ctx, pod, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			made, err = c.api.pods().Get(ctx, pod.Name, metav1.GetOptions{})
		}
		return err
	})
	return made, err
}

// createSecrets makes the mounted Secret last. No container starts before that
// one is there, and one that starts without its variables waits for seconds.
func (c *creator) createSecrets(ctx context.Context, owner *corev1.Pod) error {
	var group errgroup.Group
	for i, secret := range c.secrets {
		if i == len(c.secrets)-1 && group.Wait() != nil {
			break
		}
		owned := *secret.Object
		owned.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: owner.Name, UID: owner.UID}}
		group.Go(func() error {
			return c.create(ctx, "a Secret", func(ctx context.Context) error {
				_, err := c.api.client.Core.Secrets(owner.Namespace).Create(ctx, &owned, metav1.CreateOptions{})
				return err
			})
		})
	}
	return group.Wait()
}

func (c *creator) create(ctx context.Context, what string, request func(context.Context) error) error {
	err := kube.Retry(ctx, func(err error) bool {
		c.lastErr.Store(&err)
		return isTransientCreate(err)
	}, request)
	if err == nil || apierrors.IsAlreadyExists(err) {
		return nil
	}
	return c.api.refusal(err, what, len(c.secrets))
}

// A new namespace gets its service account, and a new quota its figures, a
// moment after it is made. A conflict is two pods charging one quota at once.
func isTransientCreate(err error) bool {
	return isTransientWrite(err) || apierrors.IsConflict(err) ||
		strings.Contains(err.Error(), `serviceaccount "default" not found`) ||
		strings.Contains(err.Error(), "status unknown for quota")
}
