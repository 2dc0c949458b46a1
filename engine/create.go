package engine

import (
	"context"
	"errors"
	"strings"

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
	return p.creating(ctx, log, func(ctx context.Context) error {
		if err := p.createNamespace(ctx); err != nil {
			return err
		}
		if err := p.informer.synced(ctx); err != nil {
			return p.refusal(err, "the watch of pods")
		}
		if err := p.createPod(ctx); err != nil {
			return err
		}
		p.spawn(p.keepWriting)
		return p.createSecrets(ctx)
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
	if err := persist(ctx, passing, p.write); err != nil {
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
	return p.creating(ctx, log, p.createSecrets)
}

// creating bounds create by the start timeout, and tells the log if it takes long.
func (p *Pod) creating(ctx context.Context, log Log, create func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, p.engine.startTimeout)
	defer cancel()
	defer noteLater(log, "waiting for the Kubernetes API server")()
	err := create(bounded)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (p *Pod) createNamespace(ctx context.Context) error {
	if p.plan.Namespace == nil {
		return nil
	}
	return p.create(ctx, "the namespace", func(ctx context.Context) error {
		_, err := p.engine.core.Namespaces().Create(ctx, p.plan.Namespace, metav1.CreateOptions{})
		return err
	})
}

func (p *Pod) createPod(ctx context.Context) error {
	pods := p.engine.core.Pods(p.plan.Pod.Namespace)
	return p.create(ctx, "the pod", func(ctx context.Context) error {
		pod := p.plan.Pod.DeepCopy()
		p.firstWord(pod)
		if err := p.holder.Stamp(pod); err != nil {
			return err
		}
		made, err := pods.Create(ctx, pod, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			made, err = pods.Get(ctx, pod.Name, metav1.GetOptions{})
		}
		if err == nil {
			p.observe(made, false)
		}
		return err
	})
}

// createSecrets makes the mounted Secret last. No container starts before that
// one is there, and one that starts without its variables waits for seconds.
func (p *Pod) createSecrets(ctx context.Context) error {
	if len(p.plan.Secrets) == 0 {
		return nil
	}
	last := len(p.plan.Secrets) - 1
	var group errgroup.Group
	for _, secret := range p.plan.Secrets[:last] {
		group.Go(func() error { return p.createSecret(ctx, secret.Object) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return p.createSecret(ctx, p.plan.Secrets[last].Object)
}

func (p *Pod) createSecret(ctx context.Context, secret *corev1.Secret) error {
	pod, owned := p.look(), *secret
	owned.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}}
	return p.create(ctx, "a Secret", func(ctx context.Context) error {
		_, err := p.engine.core.Secrets(pod.Namespace).Create(ctx, &owned, metav1.CreateOptions{})
		return err
	})
}

// create makes one object. Names are fresh, so one that exists already was
// made by an earlier try whose answer was lost.
func (p *Pod) create(ctx context.Context, what string, request func(context.Context) error) error {
	err := persist(ctx, worthCreatingAgain, request)
	if err == nil || apierrors.IsAlreadyExists(err) {
		return nil
	}
	return p.refusal(err, what)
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
		return failure.Unreachable(p.engine.rest.Host, err)
	}
	return failure.Refusal(answer.(error), what, p.plan.Pod.Namespace, len(p.plan.Secrets)) //nolint:forcetypeassert,errcheck // errors.As found it among errors
}
