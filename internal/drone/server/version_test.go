package server

import (
	"net/http"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/google/go-cmp/cmp"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

// endAs ends the stage behind its runner's back, and leaves its steps and its watchers alone.
func (r *fixture) endAs(status, words string) {
	r.t.Helper()
	ended := *r.build.Stage()
	ended.Status, ended.Error, ended.Steps = status, words, nil
	r.must(r.client.rpc.call(r.t.Context(), request{method: http.MethodPut, path: stagePath(ended.ID), body: encode(ended)}))
}

func TestConfirmingAStageChangesOnlyItsVersion(t *testing.T) {
	onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.begin()
		before := r.build.Stage()

		r.must(r.report.CheckAlive(t.Context()))

		after := r.build.Stage()
		before.Version, before.Updated = before.Version+1, after.Updated
		if diff := cmp.Diff(before, after); diff != "" || r.recorded().Stage.Version != after.Version {
			t.Errorf("version %d is kept, and the stage has changed so:\n%s", r.recorded().Stage.Version, diff)
		}
		r.pass()
		r.expect("success", "success", "skipped")
		r.expectReads(0)
	})
}

func TestASuccessorLearnsWhatBecameOfAStageWithNoRead(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*fixture)
		status    string
	}{
		"it is alive":      {func(*fixture) {}, "running"},
		"it was cancelled": {func(r *fixture) { r.build.Cancel() }, "killed"},
		"it has passed":    {func(r *fixture) { r.endAs("success", "") }, "success"},
		"it is an error":   {func(r *fixture) { r.endAs("error", "no such file") }, "error"},
	} {
		t.Run(name, func(t *testing.T) {
			onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
				r.begin()
				r.report.Close()
				c.meanwhile(r)
				r.inherit(r.recorded())

				err := r.report.CheckAlive(t.Context())

				if c.status == "running" {
					r.must(err)
				} else {
					r.expectFailure(r.report.StopCause(), failure.EndedByServer)
					r.pass()
				}
				if stage := r.build.Stage(); stage.Status != c.status {
					t.Errorf("the stage is %s", stage.Status)
				}
				r.expectReads(0)
			})
		})
	}
}

func TestAConflictAtAVersionInDoubtEndsNoStage(t *testing.T) {
	for name, checkAlive := range map[string]func(*fixture) error{
		"the answer was lost": func(r *fixture) error {
			r.After(dronetest.BeginStage, func(call *dronetest.Call) {
				if call.Status == http.StatusOK {
					call.Drop()
				}
			})
			return r.report.CheckAlive(r.t.Context())
		},
		"a proxy sent the report twice": func(r *fixture) error {
			r.After(dronetest.BeginStage, func(call *dronetest.Call) {
				if call.Status == http.StatusOK {
					time.Sleep(15 * time.Second)
					call.Status = http.StatusConflict
				}
			})
			return r.report.CheckAlive(r.t.Context())
		},
		"its runner died with the answer": func(r *fixture) error {
			last := r.recorded()
			r.After(dronetest.BeginStage, func(*dronetest.Call) { last = r.recorded() })
			r.must(r.report.CheckAlive(r.t.Context()))
			r.inherit(last)
			return r.report.CheckAlive(r.t.Context())
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
				r.begin()

				if err := checkAlive(r); !isStale(err) || r.isStopped() {
					t.Fatalf("CheckAlive = %v, and the stage has stopped for %v", err, r.report.StopCause())
				}

				r.pass()
				r.expect("success", "success", "skipped")
				r.expectReads(1)
			})
		})
	}
}

func TestTheDetailsSayCancelledOnlyOfACancellation(t *testing.T) {
	for name, c := range map[string]struct {
		end    func(*fixture)
		reason failure.Reason
		words  string
	}{
		"the button": {func(r *fixture) { r.build.Cancel() }, failure.Cancelled, "cancelled"},
		"an error":   {func(r *fixture) { r.endAs("error", "no such file") }, failure.EndedByServer, "error: no such file"},
		"a timeout":  {func(r *fixture) { r.endAs("killed", "the stage timed out") }, failure.EndedByServer, "killed: the stage timed out"},
		"a pass":     {func(r *fixture) { r.endAs("success", "") }, failure.EndedByServer, "status success."},
	} {
		t.Run(name, func(t *testing.T) {
			onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
				r.begin()
				r.report.Close()
				c.end(r)

				r.succeed()

				r.expectFailure(r.report.StopCause(), c.reason, c.words)
			})
		})
	}
}

func TestAReadThatHasEndedTheStageIsNotMadeAgain(t *testing.T) {
	inBubble(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.accept()
		r.FailDetails(true)

		_, err := r.report.Refresh(t.Context())

		r.expectFailure(err, failure.Server, "cannot get the stage's details", dronetest.ExtensionFault)
		r.endWithoutSteps(drone.StatusError)
		if stage := r.build.Stage(); stage.Status != drone.StatusError || stage.Error != dronetest.ExtensionFault {
			t.Errorf("the stage is %s: %s", stage.Status, stage.Error)
		}
		r.expectReads(1)
	})
}

func TestAReadThatFailsIsMadeAgainOnlyOnceTheServerIsBack(t *testing.T) {
	inBubble(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.accept()
		r.BeforeAny(failFor(5*time.Minute, http.StatusBadGateway))

		_, err := r.report.Refresh(t.Context())

		r.must(err)
		r.expectReads(2)
		r.must(r.report.Begin(t.Context(), r.stage))
	})
}

// A cancellation lists the stages and then ends them, and passes over one that is reported in between.
func TestACancellationThatPassedTheStageOverIsFoundByItsSteps(t *testing.T) {
	onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.Before(dronetest.Watch, func(call *dronetest.Call) { <-t.Context().Done(); call.Drop() })
		r.begin()
		r.print("kept")
		r.build.Cancel()
		r.endAs(drone.StatusRunning, "")
		r.report.stage.learn(func(v *stageView) { v.version += 2 })

		r.pass()

		r.expect("killed", "killed", "skipped")
		r.expectFailure(r.report.StopCause(), failure.Cancelled)
	})
}

func TestAConfirmationThatWaitedForAReadRevivesNoCancelledStage(t *testing.T) {
	inBubble(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.begin()
		r.report.Close()
		r.build.Cancel()
		r.inherit(r.recorded())
		confirmed := make(chan error)
		r.Before(dronetest.Detail, func(*dronetest.Call) {
			go func() { confirmed <- r.report.CheckAlive(t.Context()) }()
			time.Sleep(time.Second)
		})

		_, err := r.report.Refresh(t.Context())

		r.must(err)
		if err := <-confirmed; err == nil {
			t.Error("the stage is confirmed as alive")
		}
		r.pass()
		if stage := r.build.Stage(); stage.Status != drone.StatusKilled {
			t.Errorf("the stage is %s", stage.Status)
		}
	})
}
