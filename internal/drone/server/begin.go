package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

const (
	// maxAnnouncements bounds the tries with a server that stores some steps and fails on the next.
	maxAnnouncements = 5
	// answerGrace is how long an announcement that is under way outlives its context.
	answerGrace = 3 * time.Second
)

// Begin reports the stage as running, and learns its steps' IDs. If the stage is running
// already, by a lost answer or an earlier runner, it announces only the steps that the server lacks.
func (r *Report) Begin(ctx context.Context, stage drone.Stage) (err error) {
	for range maxAnnouncements {
		err = r.announce(ctx, stage)
		if !isStale(err) && !isDuplicate(err) {
			break
		}
		r.stage.stopIfEnded(ctx, failure.EndedUnheard())
		if r.stage.isStopped() {
			break
		}
		// An earlier report has raised the version, and its answer was lost. Only the details tell whether a cancellation has too.
		if _, errDetail := r.Refresh(ctx); errDetail != nil {
			err = errDetail
			break
		}
	}
	if _, explained := errors.AsType[*failure.Failure](err); err == nil || explained || isRefusedByGuard(err) {
		return err
	}
	if why := r.StopCause(); why != nil {
		return why
	}
	return failure.New(failure.Server, "the Drone server did not take the stage's steps: "+err.Error()+".", "Restart the build.")
}

func (r *Report) announce(ctx context.Context, stage drone.Stage) error {
	var stored []*drone.Step
	var errList error
	if r.stage.view().status == drone.StatusRunning {
		stored, errList = r.stage.listSteps(ctx)
	}
	if err := checkResumable(stored, stage.Steps); err != nil {
		return err
	}
	stage.Steps = renumbered(stage.Steps[len(stored):], int(r.stage.earlierSteps.Load()))
	var confirmed drone.Stage
	err := retryWhileDown(ctx, longRetry, r.stage.probe, func(ctx context.Context) error {
		return r.stage.withVersionLock(ctx, func() error {
			if why := r.StopCause(); why != nil {
				return why
			}
			accepted, err := r.stage.wordingFor(ctx, stage)
			if err != nil {
				return err
			}
			r.announced.Store(true)
			// Cutting this request short would lose the IDs, just when a cancellation needs them.
			ctx, cancel := withGrace(ctx, answerGrace)
			defer cancel()
			confirmed, err = r.stage.update(ctx, accepted.stage(stage))
			return err
		})
	})
	if isDuplicate(err) && errList != nil {
		return failure.New(failure.Server, fmt.Sprintf("the Drone server has this stage's steps, but their IDs were lost with its answer or with an earlier runner, "+
			"and it does not tell them again: %v. So the steps cannot run, and will stay pending on this page.", errList), "Restart the build.")
	}
	if err == nil {
		r.setSteps(receiptsOf(append(stored, confirmed.Steps...)), false)
	}
	return err
}

// checkResumable fails unless the stored steps are the first of the wanted ones, and none has run to its end.
func checkResumable(stored, wanted []*drone.Step) error {
	for i, step := range stored {
		if i >= len(wanted) || !isStoredName(step.Name, wanted[i].Name) {
			return failure.Orphan(fmt.Sprintf("an earlier runner announced the step %q, which the pipeline no longer has in that place", step.Name))
		}
		if IsOver(step.Status) && step.Status != drone.StatusSkipped {
			return failure.Orphan(fmt.Sprintf("an earlier runner has run the step %q, and its pod is gone", step.Name))
		}
	}
	return nil
}

func receiptsOf(steps []*drone.Step) (receipts []record.Receipt) {
	for _, step := range steps {
		receipts = append(receipts, record.Receipt{ID: step.ID, Version: step.Version})
	}
	return receipts
}

// withGrace gives a context that ends a while after ctx does, or at once if that has ended already.
func withGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	if ctx.Err() != nil {
		return ctx, func() {}
	}
	later, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, func() { cancel(context.Cause(ctx)) }) })
	return later, func() { stop(); cancel(nil) }
}

func buildPath(repo *drone.Repo, build *drone.Build) string {
	return fmt.Sprintf("/api/repos/%s/%s/builds/%d", url.PathEscape(repo.Namespace), url.PathEscape(repo.Name), build.Number)
}

// listSteps reads the present attempt's steps, in order, from the API of the server's web pages.
// The runner's protocol tells their IDs only once, and the server would let a guessed ID change another build's step.
func (s *remoteStage) listSteps(ctx context.Context) ([]*drone.Step, error) {
	view := s.view()
	if !view.public {
		return nil, errors.New("its API shows a repository that is not public only to users")
	}
	var build drone.Build
	err := s.tryBriefly(ctx, func(ctx context.Context) error {
		return s.rpc.call(ctx, request{method: http.MethodGet, path: view.buildPath, answer: &build, anonymous: true})
	})
	if status := answerOf(err).Status; status > 0 {
		// The message of an Error would blame the RPC secret.
		return nil, fmt.Errorf("its API answers %d to a guest who asks for the build", status)
	} else if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(build.Stages, func(stage *drone.Stage) bool { return stage != nil && stage.ID == s.id })
	if i < 0 {
		return nil, errors.New("its API shows the build without this stage")
	}
	for n, step := range build.Stages[i].Steps {
		if step == nil || step.Number != n+1 || step.StageID != s.id {
			return nil, errors.New("its API shows other steps than a runner announces")
		}
	}
	steps := build.Stages[i].Steps
	earlier := min(int(s.earlierSteps.Load()), len(steps))
	return renumbered(steps[earlier:], -earlier), nil
}
