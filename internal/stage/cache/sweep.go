package cache

import (
	"context"
	"slices"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
)

const sweepEvery = 10 * time.Minute

// Run removes the claims that have expired or were abandoned, until ctx ends. It
// looks in the given namespaces, where "" stands for all, and wherever a stage has had a claim.
func (p *Pool) Run(ctx context.Context, namespaces []string) {
	for _, namespace := range namespaces {
		p.namespaces.Store(namespace, true)
	}
	for ctx.Err() == nil {
		for key := range p.namespaces.Range {
			namespace := key.(string)
			if err := p.sweep(ctx, namespace); err != nil && ctx.Err() == nil && !p.lacksPermission(namespace, err) {
				p.log.WithError(err).WithField("namespace", namespace).Warn("cannot remove unused caches")
			}
		}
		retry.Sleep(ctx, sweepEvery)
	}
}

func (p *Pool) sweep(ctx context.Context, namespace string) error {
	ctx, cancel := context.WithTimeout(ctx, sweepEvery)
	defer cancel()
	claims, err := p.List(ctx, namespace)
	if err != nil {
		return err
	}
	for _, c := range slices.DeleteFunc(claims, Claim.IsGoing) {
		standing, err := p.standingOf(ctx, c)
		switch {
		case err != nil:
		case standing == Abandoned:
			err = p.discard(ctx, c, "its pod has vanished")
		case standing == Free && p.clock.Since(c.Used) > p.settings.Expiry.Value():
			err = p.discard(ctx, c, "no build has used it within DRONE_CACHE_EXPIRY")
		}
		if err != nil && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}

// List gives the claims of all caches in a namespace, or in all if it is empty.
func (p *Pool) List(ctx context.Context, namespace string) ([]Claim, error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	return p.list(ctx, namespace, labelCache)
}

// Clear deletes a claim. A pod that has it keeps it until its end, and no other gets it.
func (p *Pool) Clear(ctx context.Context, c Claim) error {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	return kube.Delete(ctx, func(ctx context.Context) error {
		return p.objects(c.Namespace()).Delete(ctx, c.Name(), metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &c.object.UID}})
	})
}

// Try puts a claim of the usual size through admission, in a dry run.
func (p *Pool) Try(ctx context.Context, namespace string) error {
	c := newClaim(Request{Namespace: namespace, Size: int64(p.settings.Size)}, 1, p.settings.StorageClass)
	_, err := p.objects(namespace).Create(ctx, c.stored(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// StorageClass reads the class of new claims.
func (p *Pool) StorageClass(ctx context.Context) (*storagev1.StorageClass, error) {
	class := &storagev1.StorageClass{}
	return class, p.client.Core.RESTClient().Get().AbsPath("/apis/storage.k8s.io/v1/storageclasses", p.settings.StorageClass).Do(ctx).Into(class)
}
