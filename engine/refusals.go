package engine

import (
	"errors"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// This file has what the resizer makes of the cluster's answers.

// refusals are what the cluster has lately not let a pod do.
type refusals struct {
	maxMemory int64
	// noMovesAt, if not 0, is the memory that the pod had when it was refused a move.
	noMovesAt int64
	// at is the time of the last, and until when they stand.
	at, until time.Time
}

// expire forgets them once the steps have moved on, or a quota may have room again.
func (r *refusals) expire(progressed time.Time) {
	if r.at.Before(progressed) || !time.Now().Before(r.until) {
		*r = refusals{}
	}
}

func (r *refusals) renew() { r.at, r.until = time.Now(), time.Now().Add(resizeEvery) }

func (r *refusals) forbidMoves(granted int64) {
	r.noMovesAt = max(granted, 1)
	r.renew()
}

// tryLess bounds the pod below a size that it was refused, and reports whether that is news.
func (r *refusals) tryLess(less int64) (isNews bool) {
	if r.maxMemory > 0 && r.maxMemory <= less {
		return false
	}
	r.maxMemory = less
	r.renew()
	return true
}

// observe lets a move be tried soon after the pod has shrunk, which the quota learns of a moment after the runner.
func (r *refusals) observe(granted int64) {
	if granted > 0 && granted < r.noMovesAt {
		r.noMovesAt, r.until = granted, time.Now().Add(moveAfter)
	}
}

// heedKubelet acts on what the kubelet says of the last resize, and reports whether that makes the change out of date.
func (r *resizer) heedKubelet(now view, change sizing.Resize) (isOutdated bool) {
	for _, condition := range now.Status.Conditions {
		isPending, isGrowth := condition.Type == corev1.PodResizePending && r.sent.isAnsweredBy(condition), change.From > change.Granted
		switch {
		// The scheduler counts it already, and the kubelet grants it when a pod has left.
		case isPending && condition.Reason == corev1.PodReasonDeferred && isGrowth:
			r.growth.pending(change, growthDeferred)
		case isPending && condition.Reason == corev1.PodReasonInfeasible && isGrowth:
			r.growth.pending(change, growthTooLarge)
			return r.refusals.tryLess(change.LessThan(change.From, change.Granted))
		// The kubelet will never do it, as under the static CPU manager.
		case isPending && condition.Reason == corev1.PodReasonInfeasible:
			r.giveUp(errors.New(condition.Message))
			return true
		// It lowers a limit only once it knows the container's use, and tries again by itself.
		case strings.Contains(condition.Message, "cannot decrease memory limits"):
		// The runtime has failed, as older gVisor does for each container that runs. Later resizes still free the others.
		case condition.Type == corev1.PodResizeInProgress && condition.Reason == corev1.PodReasonError:
			r.support.loggedFailure.Do(func() {
				r.log.WithError(errors.New(condition.Message)).Info("the node fails to resize the pod, so a container that runs may hold its requests until its end")
			})
		}
	}
	return false
}

// isAnsweredBy is false of a condition that is left from an earlier resize. Kubernetes 1.33 gives it no generation.
func (s sentResize) isAnsweredBy(condition corev1.PodCondition) bool {
	if condition.ObservedGeneration > 0 {
		return condition.ObservedGeneration >= s.generation
	}
	return time.Since(s.at) >= verdictWithin
}

func (r *resizer) noteRefusal(err error, change sizing.Resize) (lookAgain time.Duration) {
	switch {
	case apierrors.IsNotFound(err):
		r.support.missedAt.Store(new(time.Now()))
		r.support.loggedMissing.Do(func() {
			r.log.Info("the cluster has no pods/resize, which came with Kubernetes 1.33, so pods neither shrink nor grow, and each holds its first requests until its end")
		})
	// A LimitRange or an admission policy forbids it in other words.
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), `cannot patch resource "pods/resize"`):
		r.api.note(kube.ResizePods, err)
	// Until the kubelet has made a move, a quota of Kubernetes 1.34 counts the memory in both containers.
	case change.Moves:
		r.refusals.forbidMoves(change.Granted)
		return 0
	case change.Purpose == sizing.Grow:
		r.log.WithError(err).Debug("the cluster refuses to let the pod grow")
		r.growth.failed(change.Outgrown, outcomeOf(err), change.To)
		r.refusals.tryLess(change.LessThan(change.To, change.From))
		return 0
	default:
		r.giveUp(err)
	}
	return resizeEvery
}

// giveUp logs the first refusal of any pod, and the later ones only for debugging.
func (r *resizer) giveUp(why error) {
	if r.refused.Swap(true) {
		return
	}
	level := logrus.DebugLevel
	r.support.loggedRefusal.Do(func() { level = logrus.InfoLevel })
	r.log.WithError(why).Log(level, "the cluster refuses to resize the pod, so it holds its requests until its end")
}
