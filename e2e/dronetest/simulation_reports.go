package dronetest

import (
	"cmp"
	"slices"

	"github.com/drone/drone-go/drone"
)

// reportStage is no transaction: what was written before an error stays written.
func (s *simulation) reportStage(_ rpc, stage drone.Stage) (any, error) {
	build := byID(s.builds, stage.BuildID)
	switch {
	case build == nil:
		return nil, errNoRows
	case underway(stage.Status):
		return &stage, s.setUp(build, &stage)
	}
	return &stage, s.tearDown(build, &stage)
}

func (s *simulation) setUp(build *drone.Build, stage *drone.Stage) error {
	if err := s.updateStage(stage); err != nil {
		return err
	}
	for _, step := range stage.Steps {
		if slices.ContainsFunc(s.stepsOf(step.StageID), func(other *drone.Step) bool { return other.Number == step.Number }) {
			return errStepTwice
		}
		step.ID, step.Version, step.Error = int64(len(s.steps)+1), 1, cut(step.Error)
		if err := s.database.refusal(stepColumns(step)); err != nil {
			return err
		}
		s.steps = append(s.steps, new(*step))
	}
	if build.Status == drone.StatusPending {
		build.Status, build.Started = drone.StatusRunning, now()
		build.Version++
	}
	return nil
}

func (s *simulation) tearDown(build *drone.Build, stage *drone.Stage) error {
	for _, step := range stage.Steps {
		if err := s.updateStep(step); err != nil {
			return err
		}
	}
	if err := s.updateStage(stage); err != nil {
		return err
	}
	for _, step := range stage.Steps {
		delete(s.streams, step.ID)
	}
	stages := s.stagesOf(build.ID)
	skipDependents(stages)
	s.queueDependents(stages)
	if !slices.ContainsFunc(stages, func(stage *drone.Stage) bool { return unfinished(stage.Status) }) {
		finishBuild(build, verdict(stages))
	}
	return nil
}

func (s *simulation) updateStage(stage *drone.Stage) error {
	stored := byID(s.stages, stage.ID)
	if stored == nil || stored.Version != stage.Version {
		return errStale
	}
	stage.Version, stage.Updated, stage.Error = stage.Version+1, now(), cut(stage.Error)
	if err := s.database.refusal(stageColumns(stage)); err != nil {
		return err
	}
	next := *stage
	next.BuildID, next.Number, next.Name = stored.BuildID, stored.Number, stored.Name
	next.Kind, next.Type, next.Limit, next.Steps = stored.Kind, stored.Type, stored.Limit, nil
	*stored = next
	return nil
}

func (s *simulation) updateStep(step *drone.Step) error {
	stored := byID(s.steps, step.ID)
	if stored == nil || stored.Version != step.Version {
		return errStale
	}
	step.Version, step.Error = step.Version+1, cut(step.Error)
	if err := s.database.refusal(stepColumns(step)); err != nil {
		return err
	}
	next := *step
	next.StageID, next.Number = stored.StageID, stored.Number
	*stored = next
	return nil
}

func skipDependents(stages []*drone.Stage) {
	failure := verdict(stages) != drone.StatusPassing
	for _, stage := range stages {
		if isDue(stage, stages) && (failure && !stage.OnFailure || !failure && !stage.OnSuccess) {
			stage.Status, stage.Started, stage.Stopped = drone.StatusSkipped, now(), now()
			stage.Version++
		}
	}
}

func (s *simulation) queueDependents(stages []*drone.Stage) {
	for _, stage := range stages {
		if isDue(stage, stages) {
			stage.Status = drone.StatusPending
			stage.Version++
			s.dispatch()
		}
	}
}

func isDue(stage *drone.Stage, stages []*drone.Stage) bool {
	return stage.Status == drone.StatusWaiting && !slices.ContainsFunc(stages, func(other *drone.Stage) bool {
		return slices.Contains(stage.DependsOn, other.Name) && unfinished(other.Status)
	})
}

// verdict looks at the stages alone, so it can turn a cancelled build into a passed one.
func verdict(stages []*drone.Stage) string {
	for _, stage := range stages {
		switch stage.Status {
		case drone.StatusKilled, drone.StatusFailing, drone.StatusError:
			return stage.Status
		}
	}
	return drone.StatusPassing
}

func finishBuild(build *drone.Build, status string) {
	build.Status, build.Started, build.Finished = status, cmp.Or(build.Started, now()), now()
	build.Version++
}

// cut cuts an error even inside a character.
func cut(text string) string { return text[:min(len(text), 500)] }
