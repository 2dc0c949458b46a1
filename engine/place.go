package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// eventsAfter keeps a pod that starts in the usual time from costing a watch of its own.
const eventsAfter = 3500 * time.Millisecond

// matchesFor is how long a node that took a pod is believed to be there for others of the same placement.
const matchesFor = 4 * time.Hour

// tooLargeFor is how long an autoscaler that has added no larger node is believed to have none.
const tooLargeFor = 15 * time.Minute

// StartWatch follows a pod until it starts. Only one of its methods may run at a time.
type StartWatch struct {
	pod   *Pod
	waits *waitLog
	began time.Time
	// last is the view of the last Look.
	last view
	// queued is how long the pod had waited when it got its node. It is 0 until then.
	queued    time.Duration
	scheduled bool
	// reasons are the scheduler's that the log last had, without their counts.
	reasons string
	cache   failure.CacheClocks
}

// WatchStart begins the wait for the pod's start.
func (p *Pod) WatchStart(log Log) *StartWatch {
	now := p.watcher.view()
	return &StartWatch{pod: p, waits: newWaitLog(log), began: time.Now(), last: now, scheduled: now.placed()}
}

// Look tells how the start stands.
func (w *StartWatch) Look() failure.StartStatus {
	p := w.pod
	now, waited, event := p.watcher.view(), time.Since(w.began), p.events.latest()
	now.NoEvents, now.Autoscaler = p.api.lacks(kube.WatchEvents), p.events.ofAutoscaler()
	w.last = now
	status := failure.StartStatus{Waited: waited, HasNode: now.Spec.NodeName != "", Started: now.placed(), Fault: now.fault}
	if !w.scheduled && status.HasNode {
		w.scheduled, w.queued, w.waits.began = true, waited, time.Now()
		p.engine.metrics.Scheduled(waited)
	}
	if status.HasNode {
		p.engine.matched.Set(failure.Placement(now.Pod.Pod), true, matchesFor)
	}
	if status.Started {
		return status
	}
	if now.SchedulerWords() != "" {
		w.lookAround(now.Pod, &status)
	}
	w.explainWait(now, event, &status)
	status.Hopeless = cmp.Or(now.NoUserNamespace(event), now.Unmountable(event, waited))
	status.Slow = now.Slow(event, min(waited, p.engine.startTimeout).Round(time.Second))
	if plan.CacheClaim(now.Pod.Pod) != "" {
		warning, mounted := p.events.ofVolumes()
		status.Cache = w.cache.Observe(now.Pod, waited, warning, mounted)
	}
	return status
}

// lookAround adds what is known of the nodes that have refused the pod.
func (w *StartWatch) lookAround(pod failure.Pod, status *failure.StartStatus) {
	matched, placement, lacks := w.pod.engine.matched, failure.Placement(pod.Pod), pod.Fit().Lacks
	status.Neighbours = pod.Neighbours(w.pod.informer.List(), lacks)
	if status.Neighbours.Any || len(lacks) > 0 { // the scheduler looks at a node's resources only if it matches
		matched.Set(placement, true, matchesFor)
	}
	_, pod.HasMatched = matched.Get(placement)
	status.Fit, status.NoRoom = pod.Fit(), pod.NoRoom()
	if status.Fit.Verdict == failure.NodesTooSmall {
		w.compareWithTooLarge(pod, status)
	}
	if len(lacks) == 0 && status.Fit.Verdict != failure.NoVerdict {
		w.pod.events.watch() // only an autoscaler can tell whether the pod is too large
	}
}

func (w *StartWatch) compareWithTooLarge(pod failure.Pod, status *failure.StartStatus) {
	e, placement := w.pod.engine, failure.Placement(pod.Pod)
	earlier, isKnown := e.tooLarge.Get(placement)
	status.AnotherHasWaited = isKnown && pod.AsksAbout(earlier.(quantity.Amounts))
	if lacks := status.Fit.Lacks; !status.AnotherHasWaited && len(lacks) > 0 && status.Waited >= e.reserveWait {
		e.tooLarge.Set(placement, pod.Asks(lacks), tooLargeFor)
	}
}

// Await tells the log what the pod waits for, but if quiet not the scheduler's words.
// It returns when another Look may show more, or the pod has waited for until in all.
func (w *StartWatch) Await(ctx context.Context, until time.Duration, quiet bool) error {
	now, waited := w.last, time.Since(w.began)
	switch reasons := now.SchedulerReasons(); {
	case reasons == "" && waited >= w.queued+eventsAfter:
		w.pod.events.watch()
		w.waits.sayIfSlow(now.Wait(w.pod.events.latest()))
	case reasons != "" && reasons != w.reasons && !quiet:
		w.reasons = reasons
		w.waits.say(now.Wait(""))
	}
	if waited >= until {
		return nil
	}
	moments := []time.Duration{w.queued + eventsAfter, w.queued + quietWait, failure.MountGrace, until}
	if plan.CacheClaim(now.Pod.Pod) != "" {
		moments = append(moments, waited+time.Second) // the cache's clocks run
	}
	return now.await(ctx, nextOf(w.began, moments...))
}

// othersHoldQuota reports whether another build pod counts towards the quotas of the pod's namespace.
func (p *Pod) othersHoldQuota() bool {
	return slices.ContainsFunc(p.informer.List(), func(other *corev1.Pod) bool {
		return other.Namespace == p.api.namespace && !failure.HasEnded(other)
	})
}

// NothingRan waits for at most limit for the last status of a pod that is ending. It reports whether that proves that no step has run.
func (p *Pod) NothingRan(ctx context.Context, limit time.Duration) bool {
	now := p.watcher.until(ctx, limit, func(v view) bool {
		return v.Gone || len(v.statuses) == 0 || v.finished() || slices.ContainsFunc(v.Steps, v.mayHaveRun)
	})
	return len(now.statuses) == 0 || now.finished() && !slices.ContainsFunc(now.Steps, now.mayHaveRun)
}

// nextOf gives an alarm for the nearest of the moments, counted from began, that is still to come.
func nextOf(began time.Time, moments ...time.Duration) <-chan time.Time {
	waited := time.Since(began)
	slices.Sort(moments)
	for _, moment := range moments {
		// The caller may have looked at the clock just before this moment.
		if moment > 0 && moment > waited-10*time.Millisecond {
			return time.After(max(moment-waited, time.Millisecond))
		}
	}
	return time.After(time.Second)
}
