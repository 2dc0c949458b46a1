package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// eventsAfter keeps a pod that starts in the usual time from costing a watch of its own.
const eventsAfter = 3500 * time.Millisecond

// StartWatch follows a pod until it starts. Only one of its methods may run at a time.
type StartWatch struct {
	pod   *Pod
	waits *waitLog
	began time.Time
	// last is the view of the last Look.
	last      view
	scheduled bool
	queue     schedulingQueue
	cache     failure.CacheClocks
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
	now.NoEvents = p.api.lacks(kube.WatchEvents)
	w.last = now
	status := failure.StartStatus{Waited: waited, HasNode: now.Spec.NodeName != "", Started: now.placed(), Fault: now.fault}
	if !w.scheduled && status.HasNode {
		w.scheduled = true
		p.engine.metrics.Scheduled(waited)
	}
	if status.Started {
		w.queue.close()
		return status
	}
	status.Hopeless = cmp.Or(now.NoUserNamespace(event), now.Unmountable(event, waited))
	status.Slow = now.Slow(event, min(waited, p.engine.startTimeout).Round(time.Second))
	status.NoRoom = now.SchedulerWords() != "" && now.Slow("", waited).Reason == failure.Unschedulable
	status.FitsNoNode, status.QueueMoved = now.FitsNoNode(), time.Duration(w.queue.moved.Load())
	if plan.CacheClaim(now.Pod.Pod) != "" {
		warning, mounted := p.events.ofVolumes()
		status.Cache = w.cache.Observe(now.Pod, waited, warning, mounted)
	}
	return status
}

// WatchQueue has later looks tell when the namespace's other pods get their nodes, until this one starts or is left.
func (w *StartWatch) WatchQueue() { w.queue.watch(w.pod, w.began) }

// Await tells the log what the pod waits for. It returns when another Look may show more, or the pod has waited for until in all.
func (w *StartWatch) Await(ctx context.Context, until time.Duration) error {
	now, waited := w.last, time.Since(w.began)
	switch {
	case now.SchedulerWords() != "":
		w.waits.say(now.Wait(""))
	case waited >= eventsAfter:
		w.pod.events.watch()
		w.waits.sayIfSlow(now.Wait(w.pod.events.latest()))
	}
	if waited >= until {
		return nil
	}
	moments := []time.Duration{eventsAfter, quietWait, failure.MountGrace, until}
	if plan.CacheClaim(now.Pod.Pod) != "" {
		moments = append(moments, waited+time.Second) // the cache's clocks run
	}
	return now.await(ctx, nextOf(w.began, moments...))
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
