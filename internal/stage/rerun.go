package stage

import (
	"context"
	"errors"
	"fmt"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/steplog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// This file performs the jobs between two attempts at a stage, and tells the logs of them.

// saveBar writes the record, which rules out reruns by now, to the Lease and to the pod,
// as a successor may go by either. Once is enough for all steps of a pod.
func (s *Stage) saveBar(ctx context.Context, a *attempt) error {
	a.savingBar.Lock()
	defer a.savingBar.Unlock()
	if a.barSaved {
		return nil
	}
	if _, err := s.save(ctx); err != nil {
		return err
	}
	err := a.flush(ctx)
	a.barSaved = err == nil
	if err != nil && ctx.Err() == nil && !errors.Is(err, lease.ErrLost) {
		pod, _, _ := a.pod.Current()
		return failure.Refusal(err, "an update of the pod", pod.Namespace, 0)
	}
	return err
}

func (s *Stage) retire(ctx context.Context) {
	retired, steps := just(schedule.Retired{Cost: s.ledger().Cost()}), s.report().Steps
	attempt := s.state.Record.Rerun.Attempt()
	for _, step := range steps {
		after := make([]string, len(step.DependsOn))
		for i, name := range step.DependsOn {
			after[i] = retiredName(name, attempt)
		}
		step.Name, step.DependsOn, step.ErrIgnore = retiredName(step.Name, attempt), after, true
	}
	s.job(func() (answer, error) {
		if s.server == nil {
			return retired, nil
		}
		return retired, s.server.Retire(ctx, steps)
	})
}

// longestName is what MySQL and PostgreSQL take of a step's name, in characters.
const longestName = 100

func retiredName(name string, attempt int) string {
	mark := fmt.Sprintf(" (attempt %d)", attempt)
	return fmt.Sprintf("%.*s%s", longestName-len(mark), name, mark)
}

// reload reads everything afresh, as the clone's credentials and the secrets may have run out by now.
func (s *Stage) reload(ctx context.Context) {
	rerun := s.state.Record.Rerun
	reason := rerun.Earlier[len(rerun.Earlier)-1].Reason
	s.runner.Metrics.Rerun(reason)
	s.log.WithFields(logrus.Fields{"attempt": rerun.Attempt(), "reason": reason}).Info("running the stage again")
	s.times.Rerun()
	s.logs.used = nil
	if s.server != nil {
		s.server.PassOver(rerun.EarlierSteps())
	}
	loader, job := s.loader(nil), s.details
	s.background(func() answer {
		var l *loaded
		if loader.server == nil {
			l = loader.fresh(ctx, *job)
		} else {
			l = loader.load(ctx, schedule.Load{})
		}
		masker := l.masker()
		return func() schedule.Event {
			if l.event.Obsolete {
				s.setResult(drone.StatusKilled, failure.EndedByServer)
			}
			return s.take(l, masker)
		}
	})
}

// noteAttempt opens each log of a rerun. The lead's also says what happened, and what the new pod does about it.
func (s *Stage) noteAttempt(log *steplog.Writer, isLead bool) {
	rerun := s.state.Record.Rerun
	if !rerun.IsRerun() {
		return
	}
	heading, loss := fmt.Sprintf("This is attempt %d of %d", rerun.Attempt(), rerun.Attempts()), rerun.Earlier[len(rerun.Earlier)-1]
	if !isLead {
		log.Note(heading + ".")
		return
	}
	log.Note(fmt.Sprintf("%s, in a new pod with an empty workspace. Attempt %d was cut short: %s", heading, rerun.Attempt()-1, loss.Cause))
	log.Note(s.raise(loss.Cost))
}

func (s *Stage) raise(cost *record.Cost) string {
	if cost == nil || cost.Lacked == "" || len(s.plan.Sizes.Steps) == 0 {
		return ""
	}
	what, was, now := "memory", cost.Total.Get(cost.Lacked), s.plan.Sizes.Total.Get(cost.Lacked)
	if cost.Lacked == quantity.Storage {
		what = "disk"
	}
	switch asks := fmt.Sprintf("The new pod asks for %s of %s", quantity.FormatBytes(now), what); {
	case was == 0:
		return asks + ", and the last asked for none."
	case now > was:
		return fmt.Sprintf("%s, and the last asked for %s.", asks, quantity.FormatBytes(was))
	default:
		return asks + ", no more than the last: a step's request ends at its limit, and at the operator's maximum."
	}
}
