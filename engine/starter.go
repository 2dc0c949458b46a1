package engine

import (
	"context"
	"slices"
	"time"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/kubelog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// starter gives steps their turn. A gated step's shell gets a start signal, in
// the pod's annotation, which always works, and on standard input, which is
// faster. A late step's container gets its real image in place of the
// placeholder. Starting a step again is harmless either way.
type starter struct {
	api     podAPI
	steps   []plan.Step
	watcher *watcher
	writer  *writer
	streams *attachStreams
	events  *eventLog
	// placeholder is the image that stops a step.
	placeholder string
}

const (
	// attachHeadStart is how long standard input gets before the annotation is written. A step that
	// has begun by then needs no write, which would keep the kubelet from a swap for a second.
	attachHeadStart = 400 * time.Millisecond
	// swapsGather lets steps whose turn comes together share a write. The kubelet
	// would take a second write only a second later.
	swapsGather = 3 * time.Millisecond
	// maxPolling bounds the waiting steps that read the annotation ten times a second.
	maxPolling = 4
	// maxStreamsAhead bounds the attach streams that one step opens for those after it.
	maxStreamsAhead = 16
)

func (s *starter) start(step plan.Step, status plan.Status) {
	s.prepareFollowers(step)
	if !step.Start.Waits() {
		return
	}
	s.writer.with(func(d *desired) {
		d.status = status
		if step.Start.Gated {
			d.open.Insert(step.Number)
			d.next.Delete(step.Number)
		}
	})
	if step.Start.Late {
		s.swap(step)
	}
	switch {
	case !step.Start.Gated:
	// After a failure the signal must not overtake /run/drone/env, which the step may read.
	case status.Stage != drone.StatusPassing || s.api.lacks(kube.AttachPods):
		s.writer.pacer.Within(swapsGather)
	default:
		s.streams.to(step, s.attachFailed).send(script.StartSignal{Open: []int{step.Number}, Status: status})
		time.AfterFunc(attachHeadStart, func() {
			// Another stage's failure, or one that is ignored, still belongs in /run/drone/env.
			shown := s.watcher.view().Annotations
			if s.isOpen(step) || status.Build != shown[plan.EnvBuildStatus] || status.FailedSteps != shown[plan.EnvFailedSteps] {
				s.writer.pacer.Within(0)
			}
		})
	}
}

func (s *starter) isOpen(step plan.Step) (open bool) {
	s.writer.with(func(d *desired) { open = d.open.Has(step.Number) })
	return open
}

// attachFailed hurries the annotation of a step whose turn has come.
func (s *starter) attachFailed(step plan.Step) {
	if s.isOpen(step) {
		s.prepareFollowers(step)
		s.writer.pacer.Within(0)
	}
}

// done notes that a step runs, or never will.
func (s *starter) done(step plan.Step) {
	s.writer.with(func(d *desired) {
		d.open.Delete(step.Number)
		delete(d.images, step.Container)
	})
	s.streams.close(step)
}

// begun has to ask a gated step's log, because a signal on standard input leaves no mark on the pod.
func (s *starter) begun(ctx context.Context, step plan.Step) (bool, error) {
	switch now := s.watcher.view(); {
	case now.stopped.Has(step.Container):
		return true, nil
	case !step.Start.Gated:
		return !step.Start.Late || now.placeholders.Has(step.Container), nil
	case s.isOpen(step) || !now.started(step):
		return s.isOpen(step), nil
	}
	ctx, cancel := context.WithTimeout(ctx, logPatience)
	defer cancel()
	var head []byte
	again := func(err error) bool { return kube.IsTransient(err) && s.watcher.view().fault == nil }
	err := kube.Retry(ctx, again, func(ctx context.Context) (err error) {
		options := &corev1.PodLogOptions{Container: step.Container, LimitBytes: new(int64(script.MaxPreamble))}
		head, err = s.api.pods().GetLogs(s.api.name, options).Do(ctx).Raw()
		return err
	})
	if err == nil && kubelog.IsRemoval(head) {
		err = kubelog.ErrRemoved
	}
	return script.HasBegun(head, step.Token), err
}

// prepareFollowers gets the gated steps after step ready for their turn.
func (s *starter) prepareFollowers(step plan.Step) {
	gated := slices.DeleteFunc(s.followers(step), func(next plan.Step) bool { return !next.Start.Gated })
	for i, next := range gated {
		if noAttach := s.api.lacks(kube.AttachPods); noAttach && i < maxPolling {
			s.writer.with(func(d *desired) { d.next.Insert(next.Number) })
		} else if !noAttach && i < maxStreamsAhead {
			s.streams.to(next, s.attachFailed)
		}
	}
}

func (s *starter) followers(step plan.Step) []plan.Step {
	return slices.DeleteFunc(slices.Clone(s.steps), func(other plan.Step) bool { return !slices.Contains(other.After, step.Number) })
}

// firstSignal starts no step. Without attach, it has the steps that come second
// poll the annotation, because no write comes before their turn to tell them so.
func (s *starter) firstSignal() string {
	signal := script.StartSignal{Status: plan.Status{Build: drone.StatusPassing, Stage: drone.StatusPassing}}
	for _, step := range s.steps {
		second := step.Start.Gated && !slices.ContainsFunc(step.After, func(number int) bool { return s.steps[number-1].Start.Waits() })
		if second && len(signal.Next) < maxPolling && s.api.lacks(kube.AttachPods) {
			signal.Next = append(signal.Next, step.Number)
		}
	}
	return signal.String()
}

// swap gives a late step its real image, as soon as the container's state allows.
func (s *starter) swap(step plan.Step) {
	var from time.Time
	s.writer.with(func(d *desired) { d.images[step.Container], from = step.Image, d.swapsFrom })
	if s.watcher.view().swappable(step.Container) {
		s.writer.pacer.Within(max(swapsGather, time.Until(from)))
	}
}

// stop gives a running step the placeholder. It fails if the cluster has refused that.
func (s *starter) stop(step plan.Step) (refused *failure.Failure) {
	s.writer.with(func(d *desired) { d.stops[step.Container], refused = s.placeholder, d.refused[step.Container] })
	s.writer.pacer.Within(swapsGather)
	return refused
}

// prefetch gives waiting gated steps their real image once step runs. The kubelet
// tries a pull only once, so it takes just the step's own image, and those of the
// next steps that no step here can publish.
func (s *starter) prefetch(step plan.Step) {
	images := map[string]bool{step.Image: true}
	for _, next := range s.followers(step) {
		images[next.Image] = images[next.Image] || next.Start.Prefetch
	}
	for _, other := range s.steps {
		if other.Start.Late && other.Start.Gated && images[other.Image] {
			s.swap(other)
		}
	}
}

// swapSettles is how long a placeholder must be seen ended before the swap
// counts as failed. It also gives the events time to arrive.
const swapSettles = 1500 * time.Millisecond

// swapFailure explains a late step that will never get its own container.
func (s *starter) swapFailure(ctx context.Context, now view, step plan.Step) (refused *failure.Failure) {
	s.writer.with(func(d *desired) { refused = d.refused[step.Container] })
	switch end := now.status(step).State.Terminated; {
	case refused != nil, end == nil, now.swapped(step):
		return refused
	case !now.placeholders.Has(step.Container):
		return failure.PlaceholderEnded(step, now.status(step).Image, end)
	}
	s.events.watch()
	moved := func(v view) bool { return v.fault != nil || v.swapped(step) }
	if moved(s.watcher.until(ctx, swapSettles, moved)) || ctx.Err() != nil {
		return nil
	}
	return failure.NotSwapped(step, s.events.failureOf(step.Container), s.api.lacks(kube.WatchEvents))
}
