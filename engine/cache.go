package engine

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// cacheWatch judges whether a pod that has not started is held up by its cache's claim.
type cacheWatch struct {
	pod  *Pod
	wait failure.CacheWait
}

// next gives the moment at which to look again, or zero for a pod with no claim.
func (w *cacheWatch) next(now view, waited time.Duration) time.Duration {
	if plan.CacheClaim(now.Pod.Pod) == "" {
		return 0
	}
	return waited + time.Second
}

// check gives the failure of a pod that is to be replaced by one with no claim, or nil.
func (w *cacheWatch) check(ctx context.Context, now view, waited time.Duration) *failure.Failure {
	p := w.pod
	// The claim can have caused only two faults: a failed init container, and the node's refusal of the pod.
	if plan.CacheClaim(now.Pod.Pod) == "" || now.placed() || now.fault != nil && now.fault.Reason != failure.StartFailed && now.fault.Reason != failure.Rejected {
		return nil
	}
	w.wait.Limit, w.wait.TimedOut = p.engine.cacheWait, waited >= p.engine.startTimeout
	w.wait.Event, w.wait.Mounted = p.events.ofVolumes()
	w.wait.Observe(now.Pod, waited)
	fault := now.HeldUpByCache(w.wait)
	switch {
	case fault == nil, now.fault != nil:
		return fault
	case now.Spec.NodeName == "":
		// A write brings the pod's true state. One that has a node by now may begin a step.
		if p.Flush(ctx) == nil && p.watcher.view().Spec.NodeName != "" {
			return nil
		}
		return fault
	case !slices.ContainsFunc(p.plan.Steps, func(s plan.Step) bool { return !s.Start.Waits() && s.Name != plan.CloneStep }):
		return fault
	}
	// A first step starts without the runner, so only the kubelet's last status shows that none has.
	if err := kube.Delete(ctx, func(ctx context.Context) error { return p.api.pods().Delete(ctx, p.api.name, metav1.DeleteOptions{}) }); err != nil {
		return p.api.refusal(err, "the removal of the pod", 0)
	}
	fault = p.retryIfNothingRan(ctx, fault)
	if !fault.Retry {
		return failure.StuckWithCache(fault)
	}
	return fault
}

// mayUseCache reports whether a step may have begun with the pod's claim. A first step can, before any status shows it.
func (v view) mayUseCache() bool {
	return plan.CacheClaim(v.Pod.Pod) != "" && v.Spec.NodeName != "" && slices.ContainsFunc(v.Steps, func(step plan.Step) bool {
		return plan.MountsCache(containerOf(v, step)) && (v.started(step) || !step.Start.Waits())
	})
}

// ofVolumes gives the warning about a volume that still stands, or says that the kubelet has mounted them all.
func (e *eventLog) ofVolumes() (warning string, mounted bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, event := range e.list {
		switch event.Reason {
		case "FailedAttachVolume", "FailedMount":
			warning = event.Message
		case "SuccessfulAttachVolume":
			warning = ""
		case "Pulling", "Pulled", "Created", "Started", "FailedCreatePodSandBox":
			return "", true
		}
	}
	return warning, false
}
