package engine

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// view is the pod at one moment. It is replaced, never changed, so it needs no lock.
type view struct {
	// Pod is nil until the API server has made the pod.
	failure.Pod
	// fault says why no step can go on. Once set, it stays.
	fault *failure.Failure
	// changed is closed when there is a newer view.
	changed  chan struct{}
	statuses map[string]*corev1.ContainerStatus
	// placeholders has the ID of the placeholder of each container that was given its real image.
	placeholders url.Values
	// stopped has the ID of each container that was given the placeholder at its timeout.
	stopped url.Values
	held    reservation
}

func (v *view) setPod(pod *corev1.Pod) {
	v.Pod.Pod, v.statuses = pod, make(map[string]*corev1.ContainerStatus, len(pod.Status.ContainerStatuses))
	for i, status := range pod.Status.ContainerStatuses {
		v.statuses[status.Name] = &pod.Status.ContainerStatuses[i]
	}
	v.placeholders, _ = url.ParseQuery(pod.Annotations[plan.AnnotationBound])
	v.stopped, _ = url.ParseQuery(pod.Annotations[plan.AnnotationStopped])
}

// await waits for a newer view or for the alarm, which may be nil. It fails if ctx ends.
func (v view) await(ctx context.Context, alarm <-chan time.Time) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-v.changed:
	case <-alarm:
	}
	return nil
}

// status gives the status of whatever runs in a step's container.
func (v view) status(step plan.Step) *corev1.ContainerStatus {
	if status := v.statuses[step.Container]; status != nil {
		return status
	}
	return &corev1.ContainerStatus{}
}

// own gives the state of the step's own image, which is empty while the
// container's status is still that of the placeholder.
func (v view) own(step plan.Step) corev1.ContainerState {
	if step.Start.Late && !v.swapped(step) {
		return corev1.ContainerState{}
	}
	if !v.replaced(step) {
		return v.status(step).State
	}
	if last := v.status(step).LastTerminationState; last.Terminated != nil {
		return last
	}
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: killedExitCode}} // the node has removed it
}

// stoppable reports whether a container runs, and has yet to be stopped.
func (v view) stoppable(container string) bool {
	status := v.statuses[container]
	return !v.stopped.Has(container) && status != nil && status.State.Running != nil
}

// replaced reports whether the placeholder has followed a step that was stopped. If it cannot be pulled, the status stays the step's.
func (v view) replaced(step plan.Step) bool {
	return v.stopped.Has(step.Container) && shortID(v.status(step).ContainerID) != v.stopped.Get(step.Container)
}

func (v view) started(step plan.Step) bool { return v.own(step).Running != nil || v.ended(step) }

func (v view) ended(step plan.Step) bool { return v.own(step).Terminated != nil }

func (v view) finished() bool { return failure.HasEnded(v.Pod.Pod) }

// placed reports whether the kubelet has started a container, or has said why it cannot.
func (v view) placed() bool {
	return slices.ContainsFunc(v.Steps, func(step plan.Step) bool {
		status := v.status(step)
		if waiting := status.State.Waiting; waiting != nil {
			return waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing" && !v.AwaitsOwnSecret(waiting)
		}
		return status.ContainerID != ""
	})
}

func (v view) mayHaveRun(step plan.Step) bool {
	status := v.status(step)
	return !step.Start.Waits() && (status.ContainerID != "" || status.RestartCount > 0 || status.LastTerminationState.Terminated != nil)
}

// swappable reports whether a container still has the placeholder, in a state
// in which the step's own container can be told from it.
func (v view) swappable(container string) bool {
	status := v.statuses[container]
	return !v.placeholders.Has(container) && status != nil && (status.State.Running != nil || failure.IsPullError(status.State.Waiting))
}

// swapped reports whether a late step's status is that of its own image.
func (v view) swapped(step plan.Step) bool {
	status := v.status(step)
	switch id := shortID(status.ContainerID); {
	case !v.placeholders.Has(step.Container):
		return false
	case id != "":
		return id != v.placeholders.Get(step.Container)
	}
	// The placeholder never started, and the kubelet names the image that it waits for.
	return status.Image == step.Image
}

func shortID(containerID string) string {
	_, id, _ := strings.Cut(containerID, "://")
	return id[:min(len(id), 12)]
}
