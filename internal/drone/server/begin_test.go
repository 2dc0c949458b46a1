package server

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

func (r *fixture) expectFailure(err error, reason failure.Reason, words ...string) {
	r.t.Helper()
	got, ok := errors.AsType[*failure.Failure](err)
	if !ok || got.Reason != reason {
		r.t.Fatalf("got %v, want a failure for the reason %q", err, reason)
	}
	for _, word := range words {
		if brief := got.Brief(func(text string) string { return text }); !strings.Contains(brief, word) {
			r.t.Errorf("%q lacks %q", brief, word)
		}
	}
}

func TestAPublicStageCarriesOnWhenTheAnswerToItsStepsIsLost(t *testing.T) {
	onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.After(dronetest.BeginStage, dronetest.Once((*dronetest.Call).Drop))

		r.begin(dronetest.Public())

		r.print("kept")
		r.pass()
		r.expect("success", "success", "skipped")
		r.expectLog("kept\n")
	})
}

func TestAStageWhoseStepsCannotBeFoundAgainSaysThatTheyStayPending(t *testing.T) {
	for why, options := range map[string][]dronetest.PushOption{"not public": nil, "answers 401 to a guest": {dronetest.Public()}} {
		t.Run(why, func(t *testing.T) {
			onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
				r.After(dronetest.BeginStage, dronetest.Once((*dronetest.Call).Drop))
				r.Before(dronetest.ShowBuild, failFor(forever, http.StatusUnauthorized))
				r.accept(options...)

				err := r.report.Begin(t.Context(), r.stage)

				r.expectFailure(err, failure.Server, "will stay pending", why, "Restart the build")
				r.stage.Status = drone.StatusError
				r.report.Step(*r.step(1, drone.StatusSkipped))
				r.must(r.report.End(t.Context(), r.stage))
				r.expect("error", "pending", "pending")
			})
		})
	}
}

func TestASuccessorAnnouncesTheStepsThatTheServerLacks(t *testing.T) {
	for name, c := range map[string]struct {
		announced int
		options   []dronetest.PushOption
	}{
		"all, in a private repository": {0, nil},
		"some":                         {1, []dronetest.PushOption{dronetest.Public()}},
		"none":                         {2, []dronetest.PushOption{dronetest.Public()}},
	} {
		t.Run(name, func(t *testing.T) {
			onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
				r.accept(c.options...)
				first := r.stage
				first.Steps = first.Steps[:c.announced]
				r.must(r.report.Begin(t.Context(), first))
				if c.announced > 0 {
					r.print("waiting for a quota")
				}
				r.succeed()

				r.must(r.report.Begin(t.Context(), r.stage))

				if machine := r.build.Stage().Machine; machine != "successor" {
					t.Errorf("the stage's machine is %q", machine)
				}
				r.print("kept")
				r.pass()
				r.expect("success", "success", "skipped")
				r.expectLog("kept\n")
			})
		})
	}
}

func TestASuccessorRunsNoStepTwiceAndEndsTheRest(t *testing.T) {
	onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.begin(dronetest.Public())
		r.report.Step(*r.step(1, drone.StatusPassing))
		r.report.Step(*r.step(2, drone.StatusRunning))
		r.build.WaitStep("one", drone.StatusPassing)
		r.build.WaitStep("two", drone.StatusRunning)
		r.succeed()

		r.expectFailure(r.report.Begin(t.Context(), r.stage), failure.Orphaned, `has run the step "one"`)

		r.endWithoutSteps(drone.StatusError)
		r.expect("error", "success", "killed")
	})
}

func TestASuccessorWithOtherStepsEndsThoseThatWereAnnounced(t *testing.T) {
	onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.begin(dronetest.Public())
		r.succeed()
		r.stage.Steps[1].Name = "renamed"

		r.expectFailure(r.report.Begin(t.Context(), r.stage), failure.Orphaned, `"two"`)

		r.endWithoutSteps(drone.StatusError)
		r.expect("error", "skipped", "skipped")
	})
}

func TestAnAnnouncementUnderWayOutlivesItsContext(t *testing.T) {
	inBubble(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		ctx, cancel := context.WithCancel(t.Context())
		r.After(dronetest.BeginStage, func(*dronetest.Call) { cancel(); time.Sleep(time.Second) })
		r.accept()

		r.must(r.report.Begin(ctx, r.stage))
	})
}

func TestACancellationBeforeTheStepsArriveIsNoFaultOfTheServer(t *testing.T) {
	onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.accept()
		r.report.Close() // so its watch hears nothing
		r.Before(dronetest.BeginStage, dronetest.Once(func(*dronetest.Call) { r.build.Cancel() }))

		r.expectFailure(r.report.Begin(t.Context(), r.stage), failure.EndedByServer)

		r.endWithoutSteps(drone.StatusKilled)
		if build := r.build.Show(); build.Status != drone.StatusKilled || len(build.Stages[0].Steps) > 0 {
			t.Errorf("the build is:\n%s", r.build.Report())
		}
		r.expectReads(0)
	})
}

// A cancellation lists the steps and then ends them one by one. It misses
// those that are added or reported meanwhile, which leaves what this report does.
func TestStepsThatACancellationMissedAreEnded(t *testing.T) {
	for _, heard := range []bool{false, true} {
		t.Run(map[bool]string{false: "unheard", true: "heard"}[heard], func(t *testing.T) {
			onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
				r.begin()
				r.print("kept")
				killed := *r.build.Stage()
				killed.Status, killed.Steps = drone.StatusKilled, nil
				r.must(r.client.rpc.call(t.Context(), request{method: http.MethodPut, path: stagePath(killed.ID), body: encode(killed)}))
				if heard {
					_, err := r.report.Refresh(t.Context())
					r.must(err)
				}

				r.stage.Status, r.stage.Steps[0] = drone.StatusKilled, r.step(1, drone.StatusRunning)
				r.must(r.report.End(t.Context(), r.stage))

				r.expect("killed", "killed", "skipped")
				r.expectLog("kept\n")
			})
		})
	}
}

func TestTheResultsThatACancellationGaveStand(t *testing.T) {
	onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.begin()
		r.print("kept")
		r.build.Cancel()

		r.pass()

		r.expect("killed", "killed", "skipped")
		r.expectLog("kept\n")
		r.expectFailure(r.report.StopCause(), failure.Cancelled)
		r.expectReads(0)
	})
}
