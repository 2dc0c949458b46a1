package engine

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
)

// lateBinding starts a step by giving its container the real image, at which
// the kubelet stops the placeholder and starts the container again.
type lateBinding struct{ *Pod }

func (l lateBinding) release(_ context.Context, step plan.Step, _ plan.Status) {
	l.bind([]plan.Step{step})
}

func (l lateBinding) released(_ context.Context, step plan.Step) bool {
	_, bound := l.look().placeholders[step.Container]
	return bound
}

func (p *Pod) bind(steps []plan.Step) {
	p.want(func(w *wanted) {
		for _, step := range steps {
			w.images[step.Container] = step.Image
		}
	})
	p.swapWhenPossible(p.look(), steps...)
}

// swapWhenPossible asks for a write if one of the steps can now get its image.
func (p *Pod) swapWhenPossible(now view, steps ...plan.Step) {
	if slices.ContainsFunc(steps, func(step plan.Step) bool { return step.Start.Late && now.swappable(step.Container) }) {
		var from time.Time
		p.want(func(w *wanted) { from = w.swapsFrom })
		p.Save(max(swapsGather, time.Until(from)))
	}
}

// swapsGather lets steps whose turn comes together share a write. The kubelet
// would take a second write only a second later.
const swapsGather = 3 * time.Millisecond

// bindAhead gives waiting gated steps their real image once step runs. It
// pulls nothing that could be wrong to pull yet, since the kubelet tries only
// once: just the step's own image, and those of the next steps that nobody here can publish.
func (p *Pod) bindAhead(step plan.Step) {
	images := map[string]bool{step.Image: true}
	for _, next := range p.followers(step) {
		images[next.Image] = images[next.Image] || next.Start.Prefetch
	}
	p.bind(slices.DeleteFunc(slices.Clone(p.plan.Steps), func(other plan.Step) bool {
		return !other.Start.Late || !other.Start.Gated || !images[other.Image]
	}))
}

// swappable reports whether a container still has the placeholder, in a state
// in which the step's own container can be told from it.
func (v view) swappable(container string) bool {
	_, bound := v.placeholders[container]
	status := v.statuses[container]
	return !bound && status != nil && (status.State.Running != nil || failure.IsPullError(status.State.Waiting))
}

// swapImages runs under the lock. It notes each placeholder's ID in the same
// write, because nothing else in a status tells the two containers apart.
func (p *Pod) swapImages(pod *corev1.Pod, most int) (swapped []string) {
	if time.Now().Before(p.wanted.swapsFrom) {
		return nil
	}
	bound, _ := url.ParseQuery(pod.Annotations[plan.AnnotationBound])
	for i := range pod.Spec.Containers {
		container := &pod.Spec.Containers[i]
		if image := p.wanted.images[container.Name]; image != "" && len(swapped) < most &&
			p.wanted.refused[container.Name] == nil && p.seen.swappable(container.Name) {
			container.Image = image
			bound.Set(container.Name, shortID(p.seen.statuses[container.Name].ContainerID))
			swapped = append(swapped, container.Name)
		}
	}
	if len(swapped) > 0 {
		pod.Annotations[plan.AnnotationBound] = bound.Encode()
	}
	return swapped
}

func (p *Pod) refuseImage(container string, why *failure.Failure) {
	why.OfPod = false
	p.change(func(*view) { p.wanted.refused[container] = why })
}

func boundContainers(pod *corev1.Pod) map[string]string {
	bound, _ := url.ParseQuery(pod.Annotations[plan.AnnotationBound])
	placeholders := make(map[string]string, len(bound))
	for container := range bound {
		placeholders[container] = bound.Get(container)
	}
	return placeholders
}

func shortID(containerID string) string {
	_, id, _ := strings.Cut(containerID, "://")
	return id[:min(len(id), 12)]
}

// swapped reports whether a late step's status is that of its own image.
func (v view) swapped(step plan.Step) bool {
	placeholder, bound := v.placeholders[step.Container]
	status := v.status(step)
	if id := shortID(status.ContainerID); id != "" || !bound {
		return bound && id != placeholder
	}
	// The placeholder never started, and the kubelet names the image that it waits for.
	return status.Image == step.Image
}

// swapSettles is how long a placeholder must be seen ended before the swap
// counts as failed. It also gives the events time to arrive.
const swapSettles = 1500 * time.Millisecond

// lateFailure explains a late step that will never get its own container.
func (p *Pod) lateFailure(ctx context.Context, now view, step plan.Step) (refused *failure.Failure) {
	if p.want(func(w *wanted) { refused = w.refused[step.Container] }); refused != nil {
		return refused
	}
	end := now.status(step).State.Terminated
	if end == nil || now.swapped(step) {
		return nil
	}
	if _, bound := now.placeholders[step.Container]; !bound {
		return failure.PlaceholderEnded(step, now.status(step).Image, end)
	}
	p.watchEvents()
	moved := func(v view) bool { return v.fault != nil || v.swapped(step) }
	if moved(p.until(ctx, swapSettles, moved)) || ctx.Err() != nil {
		return nil
	}
	return failure.NotSwapped(step, p.events.failureOf(step.Container), p.engine.permissions.lacks(watchEvents, now.Namespace))
}
