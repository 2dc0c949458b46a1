package orphans

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// secondLook is how long a holder has to renew a lapsed lease once the API
// server is seen to answer. After an outage every lease has lapsed.
const secondLook = 2 * time.Second

// reconcile takes over a stage that no runner holds, or removes a pod that has no stage.
// End, if not nil, ends the stage too. If again is not zero, it is too early by so much.
func (c *Controller) reconcile(ctx context.Context, under key, end *failure.Failure) (again time.Duration, err error) {
	known, clock := c.index.get(under), c.runner.Leases.Clock
	for _, loser := range known.traces().Superseded() {
		// A Lease that stays is found again, once it is the stage's last.
		_ = c.runner.Leases.Objects().Delete(ctx, loser.Name, metav1.DeleteOptions{})
	}
	switch wait := known.traces().FreeAt().Sub(clock.Now()); {
	case len(known.holdings) == 0:
		return 0, nil
	case wait > 0:
		return wait, nil
	case under.endedPod == "" && c.runner.Admission.Holds(under.stage):
		return secondLook, nil
	}
	// The informers may be behind.
	current, unsigned, err := c.reread(ctx, under, known)
	if err != nil || len(current.holdings) == 0 {
		return 0, err
	}
	switch lapse, now := current.traces().FreeAt(), clock.Now(); {
	case lapse.IsZero():
	case lapse.After(now):
		return lapse.Sub(now), nil
	case !lapse.Equal(known.lapse):
		c.index.edit(under, func(e *entry) { e.lapse, e.lookedAt = lapse, now })
		return secondLook, nil
	case now.Before(known.lookedAt.Add(secondLook)):
		return known.lookedAt.Add(secondLook).Sub(now), nil
	}
	if under.endedPod != "" {
		return 0, c.removePod(ctx, current.holdings[under.endedPod])
	}
	err = c.resume(ctx, foundOf(current, unsigned, end))
	if err == nil {
		c.index.forgetGone(under)
	}
	if errors.Is(err, lease.ErrLost) {
		return secondLook, nil
	}
	return 0, err
}

// reread asks the API server for an entry's objects, and for the pod that its Lease names,
// whose namespace may not be watched. If that pod's record has been tampered with, it comes apart.
func (c *Controller) reread(ctx context.Context, under key, known entry) (current entry, unsigned *corev1.Pod, err error) {
	fresh := newIndex(c.runner.Leases)
	for _, h := range known.holdings {
		if h.object != nil {
			err = c.rereadObject(ctx, fresh, h.object.Name)
		} else if pod, errPod := c.runner.Engine.Pod(ctx, h.pod.Namespace, h.pod.Name); pod != nil {
			fresh.putPod(pod, false)
		} else if errPod != nil {
			err = errPod
		} else {
			fresh.putPod(h.pod, true)
		}
		if err != nil {
			return entry{}, nil, err
		}
	}
	if latest := fresh.get(under).traces().Latest(); latest.Pod == nil && latest.State.Pod != nil {
		unsigned, err = c.runner.Engine.Pod(ctx, latest.State.Pod.Namespace, latest.State.Pod.Name)
		if unsigned != nil {
			if _, _, signed := c.runner.Leases.Keeper.Read(&unsigned.ObjectMeta); signed {
				fresh.putPod(unsigned, false)
				unsigned = nil
			}
		}
	}
	return fresh.get(under), unsigned, err
}

func (c *Controller) rereadObject(ctx context.Context, into *index, name string) error {
	object, err := kube.Read(ctx, func(ctx context.Context) (*coordinationv1.Lease, error) {
		return c.runner.Leases.Objects().Get(ctx, name, metav1.GetOptions{})
	})
	if err == nil {
		into.putObject(object, false)
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func foundOf(e entry, unsigned *corev1.Pod, end *failure.Failure) stage.Found {
	latest := e.traces().Latest()
	found := stage.Found{Latest: latest, Object: e.find(latest.Object).object, Pod: unsigned, End: end}
	switch named := latest.State.Pod; {
	case latest.Pod != nil:
		found.Pod, found.Gone = e.find(latest.Pod).pod, latest.Pod.Gone
	case named != nil && unsigned == nil:
		found.Pod, found.Gone = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: named.Namespace, Name: named.Name}}, true
	}
	switch {
	case latest.Unreadable != nil:
		found.Latest.State.Stage.ID, found.End = latest.Lease.Stage, failure.Orphan(latest.Unreadable.Error())
	case latest.Lease.Format > record.Format:
		found.End = failure.Orphan(fmt.Sprintf("its record has format %d, and this older runner knows %d", latest.Lease.Format, record.Format))
	}
	return found
}

// removePod takes the pod last, as its record leads to the rest.
func (c *Controller) removePod(ctx context.Context, h holding) error {
	if plan.HasOwnNamespace(h.pod.Namespace, h.pod.Name) {
		if err := c.runner.Engine.RemoveNamespace(ctx, h.pod.Namespace); err != nil {
			return err
		}
	}
	state, _ := h.trace.State.Unpack() // the garbage collector gets to Secrets that are not named
	err := c.runner.Engine.RemovePod(ctx, h.pod, state.Secrets...)
	if err == nil {
		c.runner.Metrics.OrphanRemoved()
		c.log.WithField("pod", h.pod.Name).Info("removed a pod that no runner holds")
	}
	return err
}
