package server

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

// This file tracks a stage's version, and learns from it whether the stage is still alive.
//
// The stage's details would tell, but reading them does harm. The server renews the owner's OAuth token for each read, and GitLab
// then revokes the one that running pods have. From Drone 2.28.1, a read that fails stores the stage as an error, even one that has passed.
//
// Only the stage's holder and the server change a stage, and the server only to end it. So a conflict
// at a version that is exact means that the stage has been ended, though not why.

// VersionKeeper stores a stage's version for the runner that takes the stage over.
type VersionKeeper interface {
	// KeepVersion stores a version that is known to be the latest.
	KeepVersion(version int64)
	// DoubtVersion comes before a report that may raise the version. Once it has succeeded, no successor relies on the stored one.
	DoubtVersion(ctx context.Context) error
}

// noKeeper is for a stage that no runner can take over.
type noKeeper struct{}

func (noKeeper) KeepVersion(int64)                  {}
func (noKeeper) DoubtVersion(context.Context) error { return nil }

const (
	// proxyRetry is how long a request must take for a proxy to have timed out on it, and sent it again.
	proxyRetry = 5 * time.Second
	// keeperTimeout bounds checkAlive's wait for the VersionKeeper, during which the stage's last report cannot be sent.
	keeperTimeout = 10 * time.Second
)

// withVersionLock lets one request at a time change the stage or learn its version.
func (s *remoteStage) withVersionLock(ctx context.Context, request func() error) error {
	select {
	case s.versionLock <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() { <-s.versionLock }()
	return request()
}

// update reports the stage once, at the known version, with the steps that it carries. The caller holds versionLock.
func (s *remoteStage) update(ctx context.Context, stage drone.Stage) (confirmed drone.Stage, err error) {
	if err := s.checkGuard(ctx); err != nil {
		return confirmed, err
	}
	isLast := IsOver(stage.Status)
	if !isLast {
		if err := s.versionKeeper().DoubtVersion(ctx); err != nil {
			return confirmed, refusedByGuard{err}
		}
	}
	stage.Version = s.view().version
	began := time.Now()
	err = s.write(ctx, request{method: http.MethodPut, path: stagePath(s.id), body: encode(stage), answer: &confirmed})
	switch {
	case err == nil:
		stage.Steps = nil
		s.learn(func(v *stageView) { v.version, v.exact, v.lastReport = confirmed.Version, true, &stage })
		if !isLast {
			s.versionKeeper().KeepVersion(confirmed.Version)
		}
	case isRefusedByGuard(err):
	case !isStale(err) || time.Since(began) >= proxyRetry:
		s.learn(func(v *stageView) { v.exact = false })
	case !isLast || len(stage.Steps) == 0: // otherwise the conflict may be a step's
		s.learn(func(v *stageView) { v.ended = v.ended || v.exact })
	}
	return confirmed, err
}

var errNotHeld = errors.New("the stage is not known to be this runner's")

// checkAlive reports the stage again as it is, which succeeds only if the server has not ended it. It waits for a server that is down.
// If the server has ended the stage, the stage is stopped with ifEnded as the reason.
func (s *remoteStage) checkAlive(ctx context.Context, ifEnded *failure.Failure) error {
	err := s.tryBriefly(ctx, func(ctx context.Context) error {
		// A report that is lost in an outage would leave the version in doubt.
		if err := s.probe(ctx); isTransient(err) {
			return err
		}
		return s.withVersionLock(ctx, func() error {
			view := s.view()
			last := view.lastReport
			// At the version that the details gave, the report would replace the result that they showed.
			if last == nil || last.Machine == "" || IsOver(last.Status) || view.showsResult() {
				return errNotHeld
			}
			bounded, cancel := context.WithTimeout(ctx, keeperTimeout)
			defer cancel()
			if err := s.versionKeeper().DoubtVersion(bounded); err != nil {
				return refusedByGuard{err}
			}
			_, err := s.update(ctx, *last)
			return err
		})
	})
	s.stopIfEnded(ctx, ifEnded)
	return err
}

// stopIfEnded stops a stage that a conflict has shown to be ended. The watch and the steps get a moment to show that it was a cancellation.
func (s *remoteStage) stopIfEnded(ctx context.Context, why *failure.Failure) {
	if !s.view().ended {
		return
	}
	if why.Reason != failure.Cancelled {
		select {
		case <-s.stopped:
		case <-ctx.Done():
		case <-time.After(watchSetupTime):
		}
	}
	s.stop(why)
}

// refresh reads the stage's details. It tries again only if the read that failed has not ended the stage.
func (s *remoteStage) refresh(ctx context.Context) (job intake.Job, err error) {
	err = s.tryBriefly(ctx, func(ctx context.Context) error {
		err := s.withVersionLock(ctx, func() (err error) {
			job, err = s.rpc.detail(ctx, s.id)
			if err == nil {
				s.learnFromDetails(job)
			}
			return err
		})
		if isTransient(err) && isStale(s.checkAlive(ctx, failure.NoDetails(err))) && s.view().ended {
			return s.stopCause()
		}
		return err
	})
	return job, err
}

// learnFromDetails takes the stage's version and status. The caller holds versionLock, so no report can use
// the new version before a cancellation in the same details has been noted.
func (s *remoteStage) learnFromDetails(job intake.Job) {
	if why := endOf(job); why != nil {
		s.stop(why)
	}
	s.learn(func(v *stageView) {
		v.version, v.exact, v.ended = job.Stage.Version, true, false
		v.status, v.buildStatus = job.Stage.Status, job.Build.Status
		v.buildPath, v.public = buildPath(job.Repo, job.Build), job.Repo.Visibility == "public"
	})
}

// endOf gives the reason for which the server has cancelled or ended a stage, or nil.
func endOf(job intake.Job) *failure.Failure {
	stage := job.Stage
	// A cancellation gives these statuses and no error text, unless a runner has heard of it and reported first.
	cancelled := (stage.Status == drone.StatusKilled || stage.Status == drone.StatusSkipped) && (stage.Error == "" || stage.Error == failure.Cancellation().Cause)
	switch {
	case IsOver(stage.Status) && !cancelled:
		return failure.EndedAs(stage.Status, stage.Error)
	case cancelled, IsOver(job.Build.Status): // a stage that was cancelled just before it was accepted is pending again
		return failure.Cancellation()
	}
	return nil
}
