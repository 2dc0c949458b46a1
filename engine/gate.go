package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/script"
)

// gate starts a step by telling its waiting shell to go. The word takes two
// roads: the pod's annotation, which always works, and standard input, which
// is faster. A shell passes its gate once, however often it is told.
type gate struct{ *Pod }

// headStart is how long standard input gets before the annotation is written.
// Steps in quick succession then share one write.
const headStart = 400 * time.Millisecond

// mostWatchful bounds the waiting steps that look at the annotation ten times a second.
const mostWatchful = 4

func (g gate) release(_ context.Context, step plan.Step, status plan.Status) {
	g.want(func(w *wanted) {
		w.open[step.Number] = true
		delete(w.next, step.Number)
	})
	if step.Start.Late {
		g.bind([]plan.Step{step})
	}
	// After a failure the word must not overtake /run/drone/env, which the step may read.
	if status.Stage != drone.StatusPassing || !g.mayAttach() {
		g.Save(swapsGather)
		return
	}
	g.door(step).say(script.Word{Open: []int{step.Number}, Status: status})
	g.Save(headStart)
}

// released asks the log, as a word on standard input leaves no mark on the
// pod. The launcher's first act past the gate is to print a line.
func (g gate) released(ctx context.Context, step plan.Step) bool {
	var open bool
	g.want(func(w *wanted) { open = w.open[step.Number] })
	return open || g.look().started(step) && g.hasBegun(ctx, step)
}

// passed notes that a gated step runs, or never will.
func (p *Pod) passed(step plan.Step) {
	p.want(func(w *wanted) {
		delete(w.open, step.Number)
		delete(w.images, step.Container)
	})
	p.doors.close(step)
}

// expectFollowers gets the gated steps after step ready for their turn.
func (p *Pod) expectFollowers(step plan.Step) {
	followers := slices.DeleteFunc(p.followers(step), func(next plan.Step) bool { return !next.Start.Gated })
	if p.mayAttach() {
		p.openDoors(followers)
		return
	}
	p.want(func(w *wanted) {
		for _, next := range followers[:min(len(followers), mostWatchful)] {
			w.next[next.Number] = true
		}
	})
}

func (p *Pod) followers(step plan.Step) (followers []plan.Step) {
	for _, other := range p.plan.Steps {
		if slices.Contains(other.After, step.Number) {
			followers = append(followers, other)
		}
	}
	return followers
}

// firstWord opens no step. It alerts the second ones, as no write comes before their turn.
func (p *Pod) firstWord(pod *corev1.Pod) {
	word := script.Word{Status: plan.Status{Build: drone.StatusPassing, Stage: drone.StatusPassing}}
	for _, step := range p.plan.Steps {
		second := step.Start.Gated && !slices.ContainsFunc(step.After, func(number int) bool { return p.plan.Steps[number-1].Start.Waits() })
		if second && len(word.Next) < mostWatchful && !p.mayAttach() {
			word.Next = append(word.Next, step.Number)
		}
	}
	pod.Annotations[plan.AnnotationGate] = word.String()
}

// writeWord runs under the lock.
func (p *Pod) writeWord(pod *corev1.Pod) {
	if p.wanted.status != (plan.Status{}) {
		pod.Annotations[plan.AnnotationGate] = script.Word{
			Open: slices.Sorted(maps.Keys(p.wanted.open)), Next: slices.Sorted(maps.Keys(p.wanted.next)), Status: p.wanted.status,
		}.String()
	}
}

// resumeWord keeps open what an earlier holder opened.
func (p *Pod) resumeWord(pod *corev1.Pod) {
	p.want(func(w *wanted) {
		for _, number := range script.Opened(pod.Annotations[plan.AnnotationGate]) {
			w.open[number] = true
		}
	})
}
