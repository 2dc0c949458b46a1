package stage

import (
	"context"
	"fmt"

	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// This file keeps the stages of one repository within their policy's max_stages_per_repo.

// joinRepo counts a loaded stage among those of its repository. One that has had a pod, or waits for a quota, has passed the cap.
func (s *Stage) joinRepo(job intake.Job) {
	var most int
	if record := s.state.Record; s.input != nil && record.Pod == nil && record.Queue == "" && !record.Rerun.IsRerun() {
		most, _ = s.input.MaxStages()
	}
	s.ticket.SetRepo(job.Repo.Slug, most > 0)
}

func (s *Stage) awaitRepo(ctx context.Context) {
	most, policy := s.input.MaxStages()
	repo, inherited, stepLog, log := s.input.Repo.Slug, s.found != nil, s.logOf(s.state.Lead()), s.log
	tell := func(before int) {
		log.WithField("before", before).Info("waiting for other stages of the repository")
		stepLog.Note(fmt.Sprintf("the policy %s limits the stages of %s that run at once to %d. This stage is waiting its turn, behind %d.",
			text.Quote(policy), repo, most, before))
	}
	s.job(func() (answer, error) {
		if inherited {
			// The stages that were ahead of it come too, as their leases run out or their reports are through.
			s.ticket.Pause(ctx, s.runner.Config.Engine.Lease.Value()/3+lastChance)
		}
		return just(schedule.Admitted{}), s.ticket.AwaitRepo(ctx, most, tell)
	})
}
