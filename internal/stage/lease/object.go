package lease

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// This file keeps a stage's Kubernetes Lease.

// Enable lets stages have Leases in a namespace, if the runner may keep them
// there. One that it could make but not renew or delete would do harm.
func (i *Issuer) Enable(ctx context.Context, namespace string) bool {
	resource := coordinationv1.Resource("leases")
	for _, verb := range []string{"update", "delete", "list"} {
		allowed, err := kube.Read(ctx, func(ctx context.Context) (bool, error) {
			return i.Client.Allowed(ctx, namespace, verb, resource.String())
		})
		if !allowed {
			i.Client.Permissions.Log(kube.UseLeases, namespace, err)
			return false
		}
	}
	i.namespace.Store(&namespace)
	return true
}

// Objects gives the client for the Leases, or nil until they are enabled.
func (i *Issuer) Objects() coordinationclient.LeaseInterface {
	if namespace := i.namespace.Load(); namespace != nil {
		return i.Client.Leases.Leases(*namespace)
	}
	return nil
}

// firstWriteWithin keeps an API server that hangs from holding up the stages behind this one.
const firstWriteWithin = 2 * time.Second

// Acquire makes the Lease of a new stage, and keeps renewing it. A stage runs without
// one that is refused, and gets its own late if the API server is away.
func (l *Lease) Acquire(ctx context.Context) {
	if l.issuer.Objects() == nil {
		return
	}
	l.objectName = fmt.Sprintf("drone-stage-%d-%s", l.state.Stage.ID, l.fence.holder[strings.LastIndex(l.fence.holder, "/")+1:])
	l.object = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Namespace: *l.issuer.namespace.Load(), Name: l.objectName, Labels: map[string]string{plan.LabelManagedBy: plan.ManagedBy},
	}}
	ctx, cancel := context.WithTimeout(ctx, firstWriteWithin)
	defer cancel()
	if l.write(ctx) != nil {
		l.pacer.Within(0)
	}
	l.keepRenewing()
}

// TakeOver takes another runner's stage, and its Lease, which is nil if it has none.
// It fails with ErrLost if another runner was faster. The pod is taken by its first write.
func (l *Lease) TakeOver(ctx context.Context, latest Latest, object *coordinationv1.Lease) error {
	if latest.Pod != nil && !latest.Pod.Gone {
		l.fence.TakeFrom(Pod, latest.Pod.Lease)
	}
	if object == nil {
		return nil
	}
	l.object, l.objectName = object, object.Name
	l.fence.TakeFrom(Object, latest.Object.Lease)
	if err := l.Renew(ctx); err != nil {
		return err
	}
	l.keepRenewing()
	return nil
}

func (l *Lease) keepRenewing() {
	l.change(l.fence.FixPodLength)
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	go func() {
		for refused := false; l.pacer.Wait(ctx) == nil; {
			err := l.Renew(ctx)
			if errors.Is(err, ErrLost) || ctx.Err() != nil {
				return
			}
			if err != nil && !refused {
				l.log.WithError(err).Warn("cannot renew the stage's Lease; once it has run out, the stage stands still until a renewal succeeds")
			}
			refused = err != nil
		}
	}()
}

// RenewWithin has the Lease written within the given time.
func (l *Lease) RenewWithin(limit time.Duration) { l.pacer.Within(limit) }

// Renew writes the Lease now, if the stage has one.
func (l *Lease) Renew(ctx context.Context) error {
	return kube.Retry(ctx, func(err error) bool { return !errors.Is(err, ErrLost) && (kube.IsTransient(err) || isRace(err)) }, l.write)
}

func isRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

func (l *Lease) write(ctx context.Context) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.pacer.Writing()
	if l.object == nil {
		return nil
	}
	object := l.object.DeepCopy()
	header, err := l.stamp(Object, &object.ObjectMeta)
	if err != nil {
		return err
	}
	// The spec is for kubectl. Runners go by the signed record.
	object.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &header.Holder, LeaseDurationSeconds: new(int32(l.issuer.Length.Seconds())), RenewTime: &metav1.MicroTime{Time: l.issuer.Clock.Now()},
	}
	objects, isNew := l.issuer.Objects(), object.ResourceVersion == ""
	if isNew {
		object, err = objects.Create(ctx, object, metav1.CreateOptions{})
	} else {
		object, err = objects.Update(ctx, object, metav1.UpdateOptions{})
	}
	result := err
	if isRace(err) {
		object, err = objects.Get(ctx, l.objectName, metav1.GetOptions{})
	}
	switch {
	case err == nil:
		l.object = object
		l.observe(Object, &object.ObjectMeta)
	case !isNew && apierrors.IsNotFound(err):
		l.object, result = nil, nil
		l.change(func() { l.fence.Vanish(Object, l.issuer.Clock.Now()) })
	case isNew && !isRace(result) && kube.HadNoEffect(err) && !l.mayExist:
		l.change(func() { l.fence.Drop(Object) })
		if !kube.IsTransient(err) {
			l.issuer.Client.Permissions.Log(kube.UseLeases, l.object.Namespace, err)
			l.object, result = nil, nil
		}
	default:
		l.mayExist = true
	}
	if l.Standing().Lost {
		return ErrLost
	}
	return result
}

// Stop ends the renewals, and leaves the Lease as it is.
func (l *Lease) Stop() { l.stop() }

// Unlock deletes the Lease of a stage that is over, or was never this runner's.
func (l *Lease) Unlock(ctx context.Context) error {
	l.Stop()
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.object == nil {
		return nil
	}
	l.object = nil
	return kube.Delete(ctx, func(ctx context.Context) error {
		return l.issuer.Objects().Delete(ctx, l.objectName, metav1.DeleteOptions{})
	})
}
