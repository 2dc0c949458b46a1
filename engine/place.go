package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

// eventsAfter keeps a pod that starts in the usual time from costing a watch of its own.
const eventsAfter = 3500 * time.Millisecond

// Place waits until the kubelet has dealt with the pod's containers, and keeps
// the log told of what it waits for. If patience is not zero and the scheduler
// has found no node by then, the failure says Retry. A pod with learned sizes waits on while others get their nodes.
func (p *Pod) Place(ctx context.Context, log Log, patience time.Duration) error {
	began := time.Now()
	waits, cache := newWaitLog(log), cacheWatch{pod: p}
	scheduled := p.watcher.view().placed()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	line, learned := line{began: began}, patience > 0 && p.plan.Sizes.IsEstimated()
	for {
		now, waited := p.watcher.view(), time.Since(began)
		now.NoEvents = p.api.lacks(kube.WatchEvents)
		if !scheduled && now.Spec.NodeName != "" {
			scheduled = true
			p.engine.metrics.Scheduled(waited)
		}
		if heldUp := cache.check(ctx, now, waited); heldUp != nil {
			return heldUp
		}
		// A smaller pod would not help one that waits for a volume.
		impatient := patience > 0 && now.SchedulerWords() != "" && now.Slow("", waited).Reason == failure.Unschedulable
		if impatient && learned {
			line.watch(ctx, p.engine, now.Namespace)
		}
		patience := line.renewed(patience, now)
		hopeless := cmp.Or(now.NoUserNamespace(p.events.latest()), now.Unmountable(p.events.latest(), waited))
		switch {
		case now.fault != nil:
			return p.retryIfNothingRan(ctx, now.fault)
		case now.placed():
			return nil
		case hopeless != nil:
			return hopeless
		case waited >= p.engine.startTimeout || impatient && waited >= patience:
			slow := now.Slow(p.events.latest(), min(waited, p.engine.startTimeout).Round(time.Second))
			slow.Retry = impatient
			return slow
		case now.SchedulerWords() != "":
			waits.say(now.Wait(""))
		case waited >= eventsAfter:
			p.events.watch()
			waits.sayIfSlow(now.Wait(p.events.latest()))
		}
		if err := now.await(ctx, nextOf(began, eventsAfter, quietWait, failure.MountGrace, patience, p.engine.startTimeout, cache.next(now, waited))); err != nil {
			return err
		}
	}
}

// lastStatusWithin is how long the kubelet gets to report a stopped pod, where a build or a cache
// is lost without that. It takes a few seconds on an idle node, and well over ten on a busy one.
const lastStatusWithin = 40 * time.Second

// retryIfNothingRan allows a new pod only on proof. A first step starts
// without the runner, and may run for long before any status shows it.
func (p *Pod) retryIfNothingRan(ctx context.Context, fault *failure.Failure) *failure.Failure {
	if slices.Contains([]failure.Reason{failure.StartFailed, failure.Timeout, failure.Refused, failure.Unconfinable}, fault.Reason) {
		return fault
	}
	now := p.watcher.until(ctx, lastStatusWithin, func(v view) bool {
		silent := v.Gone || len(v.statuses) == 0 || fault.Reason == failure.NodeLost
		return silent || v.finished() || slices.ContainsFunc(v.Steps, v.mayHaveRun)
	})
	retried := *fault
	retried.Retry = len(now.statuses) == 0 || now.finished() && !slices.ContainsFunc(p.plan.Steps, now.mayHaveRun)
	return &retried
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
