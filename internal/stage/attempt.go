package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// attempt is one pod of a stage, under the stage's lease.
type attempt struct {
	steps []plan.Step
	pod   *engine.Pod
	lease *lease.Lease
	cache *loan
	// watched is closed once the lease hears no more of the pod.
	watched chan struct{}
	// barSaved means that every copy of the record rules out a rerun.
	savingBar sync.Mutex
	barSaved  bool
	// release is the schedule's latest, and savedVerdicts how many of its verdicts a successor would find. Both are the loop's.
	release       schedule.Release
	savedVerdicts int
}

// newAttempt keeps the lease told of the pod, and tells the loop of the pod's fault.
func (s *Stage) newAttempt(p *plan.Plan) *attempt {
	s.log = s.log.WithField("pod", p.Pod.Name)
	a := &attempt{steps: p.Steps, pod: s.runner.Engine.NewPod(p, s.lease, s.log), lease: s.lease, cache: s.newLoan(p), watched: make(chan struct{})}
	s.background(func() answer {
		defer close(a.watched)
		for told := false; ; {
			pod, gone, changed := a.pod.Current()
			if pod != nil {
				a.lease.ObservePod(pod, gone)
			}
			if fault := a.pod.Fault(); fault != nil && !told {
				told = true
				go s.sendOf(a, func() schedule.Event { return schedule.PodFailed{Fault: s.logs.masked(fault)} })
			}
			select {
			case <-changed:
			case <-a.pod.Left():
				return nil
			}
		}
	})
	if rerun := s.state.Record.Rerun; rerun.Attempt() < rerun.Attempts() {
		a.pod.OnSpotNotice(func(why *failure.Failure) { s.sendOf(a, just(schedule.NodeLeaving{Why: why})) })
	}
	return a
}

// sendOf sends news of a pod, unless the stage has another by then.
func (s *Stage) sendOf(a *attempt, news answer) {
	s.send(func() schedule.Event {
		if s.attempt != a {
			return schedule.Changed{}
		}
		return news()
	})
}

func (a *attempt) exists() bool {
	if a == nil {
		return false
	}
	pod, gone, _ := a.pod.Current()
	return pod != nil && !gone
}

// flush writes the pod, if there is one.
func (a *attempt) flush(ctx context.Context) error {
	if !a.exists() {
		return nil
	}
	if err := a.pod.Flush(ctx); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func (a *attempt) leave() {
	if a != nil {
		a.pod.Leave()
	}
}

// place waits for the pod's node. Patience, if not zero, is how long it waits where a smaller pod might fit.
func (a *attempt) place(ctx context.Context, log engine.Log, patience time.Duration) error {
	err := a.pod.Place(ctx, log, patience)
	if fault, ok := errors.AsType[*failure.Failure](err); !ok || !fault.Retry || fault.Reason != failure.Unschedulable {
		return err
	}
	// A write brings the pod's true state. One that has a node by now may have begun a step.
	if err := a.flush(ctx); err != nil {
		return err
	}
	if pod, _, _ := a.pod.Current(); pod.Spec.NodeName != "" {
		return a.pod.Place(ctx, log, 0)
	}
	return err
}

const questionsAtOnce = 8

// survey asks only of the steps that are pending, and outlasts an interruption for a moment.
func (a *attempt) survey(work context.Context, pending []bool) schedule.Surveyed {
	ctx, cancel := lingering(work, reportWithin)
	defer cancel()
	survey := schedule.Surveyed{Begun: make([]bool, len(a.steps)), Finished: make([]bool, len(a.steps))}
	var questions errgroup.Group
	questions.SetLimit(questionsAtOnce)
	for i, step := range a.steps {
		questions.Go(func() (err error) {
			if pending[i] {
				survey.Begun[i], err = a.pod.Begun(ctx, step)
			}
			survey.Finished[i] = a.pod.Finished(step)
			if err != nil {
				survey.Begun[i] = true
				return failure.Orphan(fmt.Sprintf("it is not known whether step %q has begun, as its log cannot be read: %s", step.Name, kube.WithoutURL(err)))
			}
			return nil
		})
	}
	if err := questions.Wait(); err != nil {
		survey.Unknown = cmp.Or(a.pod.Fault(), failure.From(err, failure.Orphaned))
	}
	return survey
}

// canBeKept is false for a pod that has no node, which would still get one and start its first steps.
func (a *attempt) canBeKept() bool {
	pod, _, _ := a.pod.Current()
	return a.exists() && pod.DeletionTimestamp == nil && pod.Spec.NodeName != ""
}

// remove deletes the pod. With mark, its record first says so, or other runners would take that for the loss of a live stage's pod.
func (a *attempt) remove(ctx context.Context, gentle, mark bool) error {
	// Only a gentle removal shows that no step writes to the cache any more, and no other runner may cut that short.
	var spare time.Duration
	if a.cache.mayWrite() {
		gentle, spare = true, removeWithin
	}
	if mark {
		a.lease.EndPod(spare)
		_ = a.flush(ctx) // the removal meets the same trouble, and reports it
	}
	if a.lease.Standing().Lost {
		return lease.ErrLost
	}
	if err := a.pod.Remove(ctx, gentle); err != nil {
		return err
	}
	a.returnCache(ctx, false)
	<-a.watched
	a.lease.DropPod()
	return nil
}
