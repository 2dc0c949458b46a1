package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// Without the kubelet's graceful shutdown, systemd sends SIGTERM to each container of a node that shuts down.
// The kubelet may still report their ends, which then look like those of a step that has signalled itself.
// Only the kubelet's own end tells them apart. A request for a log shows that, and needs no more than the old Role.

const (
	sigtermExitCode = 143
	// kubeletStopsWithin is how long a kubelet outlasts the containers in a shutdown.
	kubeletStopsWithin = 5 * time.Second
	// silentNodeLostAfter is longer than a kubelet's restart, and shorter than a machine's.
	silentNodeLostAfter = 15 * time.Second
	askNodeEvery        = 5 * time.Second
	// nodeKnownWithin ends the wait while the API server is away too.
	nodeKnownWithin = 2 * time.Minute
)

// wasSignalled reports whether a step's container has ended after a SIGTERM that was not the runner's. A program
// may answer one with any exit code, so a sign in another container while this one ran counts too.
func (v view) wasSignalled(step plan.Step) bool {
	end := v.status(step).State.Terminated
	return end != nil && !v.stopped.Has(step.Container) && slices.ContainsFunc(v.Steps, func(other plan.Step) bool {
		sign := v.status(other).State.Terminated
		if sign == nil || v.stopped.Has(other.Container) || other.Number != step.Number && !sign.FinishedAt.After(end.StartedAt.Time) {
			return false
		}
		if other.Start.Late && !v.swapped(other) {
			return !v.placeholders.Has(other.Container) // a swap ends a placeholder too
		}
		return sign.ExitCode == sigtermExitCode
	})
}

// watchForShutdown asks for the node's fate as soon as the step was signalled, even while its log cannot be read.
// The result waits for the answer, after which the pod has a fault if the node is gone.
func (p *Pod) watchForShutdown(ctx context.Context, step plan.Step) (await func()) {
	known := make(chan struct{})
	ask := sync.OnceFunc(func() {
		p.spawn(func(context.Context) {
			defer close(known)
			p.awaitNodesFate(ctx, step)
		})
	})
	p.spawn(func(context.Context) {
		for now := p.watcher.view(); !now.wasSignalled(step); now = p.watcher.view() {
			if now.await(ctx, nil) != nil {
				return
			}
		}
		ask()
	})
	return func() {
		ask()
		<-known
	}
}

// afterSignal gives the view by which to judge a step that has ended with no closing line. If a signal
// may have ended it, that waits for the node's fate. A launcher leaves that line out after any signal.
func (r *stepRun) afterSignal() view {
	now := r.watcher.view()
	end := now.own(r.Step).Terminated
	launcherWasSignalled := r.opened.Load() && end != nil && end.ExitCode != 0 && end.ExitCode != killedExitCode && !now.stopped.Has(r.Step.Container)
	if launcherWasSignalled || now.wasSignalled(r.Step) {
		r.awaitNode()
	}
	return r.watcher.view()
}

func (p *Pod) awaitNodesFate(ctx context.Context, step plan.Step) {
	ctx, cancel := context.WithTimeout(ctx, nodeKnownWithin)
	defer cancel()
	var silence streak
	for pause := kubeletStopsWithin; ; pause = askNodeEvery {
		now := p.watcher.until(ctx, pause, func(v view) bool { return v.fault != nil })
		if now.fault != nil || p.kubeletAnswers(ctx, step) || ctx.Err() != nil {
			return
		}
		if silence.lasted(p.apiServerAnswers(ctx)) >= silentNodeLostAfter {
			p.watcher.fail(now.ShutDown())
			return
		}
	}
}

func (p *Pod) kubeletAnswers(ctx context.Context, step plan.Step) bool {
	ctx, cancel := context.WithTimeout(ctx, askNodeEvery)
	defer cancel()
	err := p.api.pods().GetLogs(p.api.name, &corev1.PodLogOptions{Container: step.Container, TailLines: new(int64(0))}).MaxRetries(0).Do(ctx).Error()
	return err == nil || logIsGone(err)
}

func (p *Pod) apiServerAnswers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, askNodeEvery)
	defer cancel()
	_, err := p.api.pods().Get(ctx, p.api.name, metav1.GetOptions{})
	return err == nil
}
