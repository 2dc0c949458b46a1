package stage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/drone/drone-go/drone"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/cache"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// livePod is the pod that a stage has, or is making. A nil one is a pod that does not exist.
type livePod struct {
	*engine.Pod
	// number is the schedule's.
	number    int
	namespace string
	steps     []plan.Step
	// watched is closed once the lease hears no more of the pod.
	watched chan struct{}
	// daemonDisk is the cache's room when a service's Docker daemon last ran low on it, or nil.
	daemonDisk atomic.Pointer[script.Filesystem]
}

func (p *livePod) exists() bool {
	if p == nil {
		return false
	}
	pod, gone, _ := p.Current()
	return pod != nil && !gone
}

// hasStopped reports whether the pod's last state shows that none of its containers runs.
func (p *livePod) hasStopped() bool {
	if p == nil {
		return true
	}
	pod, _, _ := p.Current()
	return pod == nil || pod.Spec.NodeName == "" || cache.HasStopped(pod)
}

// flush writes the pod, if there is one.
func (p *livePod) flush(ctx context.Context) error {
	if !p.exists() {
		return nil
	}
	if err := p.Flush(ctx); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// inherit tells the pod of the steps that an earlier runner saw end. The record has whole seconds, so the later step wins a tie.
func (p *livePod) inherit(recorded []record.Step) {
	ended := slices.DeleteFunc(slices.Clone(p.steps), func(step plan.Step) bool {
		result := recorded[step.Number-1].Result
		return !result.IsOver() || result.Status == drone.StatusSkipped
	})
	slices.SortStableFunc(ended, func(a, b plan.Step) int {
		return cmp.Compare(recorded[a.Number-1].Result.Stopped, recorded[b.Number-1].Result.Stopped)
	})
	for _, step := range ended {
		p.Inherit(step, recorded[step.Number-1].Used)
	}
}

const questionsAtOnce = 8

// survey asks only of the steps that are pending.
func (p *livePod) survey(ctx context.Context, pending []bool) schedule.Surveyed {
	survey := schedule.Surveyed{Begun: make([]bool, len(p.steps)), Finished: make([]bool, len(p.steps))}
	var questions errgroup.Group
	questions.SetLimit(questionsAtOnce)
	for i, step := range p.steps {
		questions.Go(func() (err error) {
			if pending[i] {
				survey.Begun[i], err = p.Begun(ctx, step)
			}
			survey.Finished[i] = p.Finished(step)
			if err != nil {
				survey.Begun[i] = true
				return failure.Orphan(fmt.Sprintf("it is not known whether step %q has begun, as its log cannot be read: %s", step.Name, kube.WithoutURL(err)))
			}
			return nil
		})
	}
	if err := questions.Wait(); err != nil {
		survey.Unknown = cmp.Or(p.Fault(), failure.From(err, failure.Orphaned))
	}
	return survey
}
