package stage

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/steplog"
)

// annotationTimeout is where the compiler puts the repository's timeout, as runner-go does.
const annotationTimeout = "io.drone.ttl"

// Prepare reads and compiles a new stage, and changes nothing anywhere. Even
// with an error it gives a Stage, whose Run reports that error.
func (r *Runner) Prepare(ctx context.Context, job intake.Job, reporter Reporter, log *logrus.Entry) (*Stage, error) {
	row := *job.Stage
	row.Status, row.Started = drone.StatusRunning, time.Now().Unix()
	job.Stage = &row
	s := r.newStage(row, reporter, log)
	s.timeout = time.Hour

	in, err := r.Intake.Read(ctx, job)
	if err == nil {
		s.input, s.masker = &in, steplog.NewMasker(in.Masks())
		err = s.replan(ctx)
	}
	if err != nil {
		s.Stop(failure.From(err, reasonOfReading(err)))
		return s, errors.New(s.masker.Hide(err.Error()))
	}
	if pod := s.plan.Pod; pod != nil {
		s.timeout, _ = time.ParseDuration(pod.Annotations[annotationTimeout]) // the compiler wrote it
		s.buildStatus = pod.Annotations[plan.EnvBuildStatus]
	}
	s.progress = newProgress(s.plan.Steps)
	return s, nil
}

// Failed gives a Stage whose Run only reports a failure.
func (r *Runner) Failed(row drone.Stage, why *failure.Failure, reporter Reporter, log *logrus.Entry) *Stage {
	if row.Started == 0 {
		row.Started = time.Now().Unix()
	}
	s := r.newStage(row, reporter, log)
	s.Stop(why)
	return s
}

// HasSteps reports whether any step of the stage can run.
func (s *Stage) HasSteps() bool { return len(s.plan.Steps) > 0 }

func reasonOfReading(err error) failure.Reason {
	if errors.Is(err, intake.ErrExtension) {
		return failure.Extension
	}
	return failure.InvalidPipeline
}

// replan compiles a new attempt, under a fresh name.
func (s *Stage) replan(ctx context.Context) error {
	next, err := s.compile(ctx, *s.input, "drone-"+randomWord(20))
	if err == nil {
		s.plan = next
	}
	return err
}

func (s *Stage) compile(ctx context.Context, in compiler.Input, name string) (*plan.Plan, error) {
	in.Name, in.Now = name, time.Now()
	if namespace := in.Namespace(); namespace != "" {
		in.LimitRanges = s.Engine.LimitRanges(ctx, namespace)
	}
	return compiler.Compile(in)
}

func randomWord(length int) string { return strings.ToLower(rand.Text()[:length]) }
