package engine

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
)

// wanted is what the runner wants the pod to say. Every write carries all of
// it, so steps that start together share a request, and any write renews the lease.
type wanted struct {
	// images has the real image of each container that is to get it.
	images map[string]string
	// refused has the containers whose real image the API server would not take.
	refused map[string]*failure.Failure
	// open has the gated steps whose turn has come, until they are seen to run.
	open map[int]bool
	// next has the gated steps that are likely to follow.
	next map[int]bool
	// status is zero until a step has had to be started.
	status plan.Status
	// swapsFrom is the earliest moment at which a container may get its real image.
	swapsFrom time.Time
	// stopped ends the containers and keeps the pod.
	stopped bool
}

func newWanted() wanted {
	return wanted{images: map[string]string{}, refused: map[string]*failure.Failure{}, open: map[int]bool{}, next: map[int]bool{}}
}

func (p *Pod) want(edit func(*wanted)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit(&p.wanted)
}

// writes schedules the pod's updates.
type writes struct {
	serial sync.Mutex // held during a write
	wake   chan struct{}
	mu     sync.Mutex
	due    time.Time // zero until the pod is made
}

// Save has the pod written within the given time. Each write makes the kubelet
// look at the pod, and delays its next look by up to a second, so what can
// wait should.
func (p *Pod) Save(within time.Duration) {
	p.writes.mu.Lock()
	defer p.writes.mu.Unlock()
	if due := time.Now().Add(within); p.writes.due.IsZero() || due.Before(p.writes.due) {
		p.writes.due = due
		select {
		case p.writes.wake <- struct{}{}:
		default:
		}
	}
}

// Flush writes the pod now, and waits for the answer.
func (p *Pod) Flush(ctx context.Context) error { return persist(ctx, passingWrite, p.write) }

func (w *writes) dueIn() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Until(w.due)
}

// begin notes that a write is under way, and when the next is due at the latest.
func (w *writes) begin(within time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.due = time.Now().Add(within)
}

func (p *Pod) keepWriting(ctx context.Context) {
	p.Save(p.holder.RenewEvery())
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.writes.wake:
			continue
		case <-time.After(p.writes.dueIn()):
		}
		if err := p.Flush(ctx); err != nil && ctx.Err() == nil {
			p.log.WithError(err).Debug("cannot update the pod")
			if errors.As(err, new(notHeld)) || apierrors.IsNotFound(err) {
				return
			}
			p.fail(p.refusal(err, "an update of the pod"))
		}
	}
}

// notHeld is the holder's refusal to stamp the pod.
type notHeld struct{ error }

func (e notHeld) Unwrap() error { return e.error }

func passingWrite(err error) bool { return !errors.As(err, new(notHeld)) && passing(err) }

// write updates the pod once. The old Role cannot patch, and the lease needs
// the check of the resource version anyway.
func (p *Pod) write(ctx context.Context) error {
	p.writes.serial.Lock()
	defer p.writes.serial.Unlock()
	pods := p.engine.core.Pods(p.plan.Pod.Namespace)
	for batch := len(p.plan.Steps); ; {
		p.writes.begin(p.holder.RenewEvery())
		now, pod, swaps := p.draft(batch)
		if err := p.holder.Stamp(pod); err != nil {
			return notHeld{err}
		}
		written, err := pods.Update(ctx, pod, metav1.UpdateOptions{})
		switch {
		case err == nil:
			p.observe(written, false)
			if batch == 1 && len(swaps) == 1 {
				continue
			}
		case apierrors.IsConflict(err):
			if err = p.catchUp(ctx, now); err == nil {
				continue
			}
		case len(swaps) > 0 && !passingWrite(err) && !apierrors.IsNotFound(err):
			// Admission may object to one image, which must fail only its own step.
			if batch = 1; len(swaps) == 1 {
				p.refuseImage(swaps[0], p.refusal(err, "the step's image"))
			}
			continue
		}
		if apierrors.IsNotFound(err) {
			p.observe(now.Pod.Pod, true)
		}
		return err
	}
}

// draft gives the pod as it should be, with at most batch images swapped, and the names of those containers.
func (p *Pod) draft(batch int) (view, *corev1.Pod, []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	pod := p.seen.DeepCopy()
	pod.ManagedFields, pod.Status = nil, corev1.PodStatus{} // the API server keeps its own
	if pod.Annotations == nil {
		pod.Annotations = map[string]string{}
	}
	if p.wanted.status != (plan.Status{}) {
		p.writeStatus(pod)
	}
	p.writeWord(pod)
	if p.wanted.stopped {
		pod.Spec.ActiveDeadlineSeconds = new(int64(1))
	}
	return p.seen, pod, p.swapImages(pod, batch)
}

// statusLead is how far a new status goes ahead of any swap. The kubelet rewrites
// /run/drone/env in the background and shows no sign of it, so a plugin that came
// in the same write could read that a failed build is passing.
const statusLead = time.Second

// writeStatus runs under the lock.
func (p *Pod) writeStatus(pod *corev1.Pod) {
	status := p.wanted.status
	if pod.Annotations[plan.EnvBuildStatus] != status.Build || pod.Annotations[plan.EnvStageStatus] != status.Stage {
		p.wanted.swapsFrom = time.Now().Add(statusLead)
	}
	maps.Copy(pod.Annotations, status.Annotations())
}

// informerLag is how long the informer gets to bring the state that a write conflicted with.
const informerLag = 250 * time.Millisecond

func (p *Pod) catchUp(ctx context.Context, stale view) error {
	newer := func(v view) bool { return v.ResourceVersion != stale.ResourceVersion }
	if newer(p.until(ctx, informerLag, newer)) {
		return nil
	}
	pod, err := p.engine.core.Pods(stale.Namespace).Get(ctx, stale.Name, metav1.GetOptions{})
	if err == nil {
		p.observe(pod, false)
	}
	return err
}
