package daemon

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

const debuggedFigures = "start_uptime=1 uptime=4 held=1048576"

// debug restarts a pipeline as a debug build, in which the step "held" then fails with exit code 7. No runner has seen the first build.
func (w *world) debug(file string, options ...dronetest.PushOption) (*runner, *dronetest.Build) {
	first := w.Push(file, options...)
	first.Cancel()
	r, build := w.start(nil), first.Debug()
	time.Sleep(5 * time.Second)
	w.FailAndStayOpen("held", 7, debuggedFigures)
	build.WaitLive("held", "drone-runner-kube shell --namespace default "+w.Pods()[0].Name+" held")
	time.Sleep(5 * time.Second)
	return r, build
}

func (w *world) expectTrueResult(build *dronetest.Build) {
	w.t.Helper()
	w.expect(build, drone.StatusFailing, "")
	if step := build.Step("held"); step.Status != drone.StatusFailing || step.ExitCode != 7 || step.Error != "" {
		w.t.Errorf("the step has ended as %+v", step)
	}
}

// expectOnlyShown checks that the stage is among the recent ones, and has taught nothing.
func (w *world) expectOnlyShown() {
	w.t.Helper()
	if p := w.stored(); p == nil || len(p.Recent.Marks()) != 1 || len(p.Days)+len(p.Steps)+len(p.Summary().Steps) > 0 {
		w.t.Errorf("the history has %+v", p)
	}
}

func TestAnOpenStepHasItsTrueResultWhateverClosesIt(t *testing.T) {
	const unwatched = "the pod's loss while no runner watches"
	for name, closeStep := range map[string]func(*world, *runner){
		"leaving":             func(w *world, _ *runner) { w.Exit("held", 7, false) },
		"the stage's timeout": func(*world, *runner) { time.Sleep(10 * time.Minute) },
		"a kill for memory":   func(w *world, _ *runner) { w.OOMKill("held") },
		"the pod's loss":      func(w *world, _ *runner) { w.deletePods() },
		unwatched: func(w *world, r *runner) {
			r.kill()
			w.deletePods()
			w.start(nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				r, build := w.debug(pipeline("rerun: 2", "first", "held, timeout: 10s", "next"), dronetest.Timeout(10))
				time.Sleep(2 * time.Minute)
				if status := build.Step("held").Status; status != drone.StatusRunning {
					t.Fatalf("the open step is %s", status)
				}
				closeStep(w, r)
				w.expectTrueResult(build)
				w.expectBegun("first", "held")
				if log := build.Log("held"); !strings.Contains(log, "the step has closed after") || strings.Contains(log, "lost a process") {
					t.Errorf("the step's log is:\n%s", log)
				}
				if name != unwatched {
					w.expectOnlyShown()
				} else if learned := w.stored(); learned != nil { // the details that name its history went with the pod
					t.Errorf("the history has %+v", learned)
				}
			})
		})
	}
}

func TestASuccessorKeepsAStepOpenAndSaysHowToEnterIt(t *testing.T) {
	for name, end := range handovers {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				first, build := w.debug(pipeline("", "held, timeout: 10s", "notify, when: {status: failure}"))
				end(first)
				successor := w.start(nil)
				time.Sleep(takeover + 2*time.Minute)
				w.expectBegun("held")
				w.Exit("held", 7, false)
				w.expectTrueResult(build)
				w.expectBegun("held", "notify")
				if log := build.Log("held"); strings.Count(log, "drone-runner-kube shell") != 1 {
					t.Errorf("the step's log is:\n%s", log)
				}
				if seconds := fmt.Sprint(successor.lineOf("held")["seconds"]); seconds != "3" {
					t.Errorf("the step is said to have run for %s seconds", seconds)
				}
				w.expectOnlyShown()
			})
		})
	}
}

func TestAnOpenStepKeepsItsFailureInACancelledBuild(t *testing.T) {
	inWorld(t, func(w *world) {
		_, build := w.debug(pipeline("", "held", "next"))
		build.Cancel()
		time.Sleep(time.Minute)
		w.expect(build, drone.StatusKilled, "")
		if step := build.Step("held"); step.Status != drone.StatusFailing || step.ExitCode != 7 || build.Show().Status != drone.StatusKilled {
			t.Errorf("the step has ended as %+v, and the build as %s", step, build.Show().Status)
		}
	})
}

func TestOtherStepsGoByTheFailureOfAStepThatIsStillOpen(t *testing.T) {
	inWorld(t, func(w *world) {
		_, build := w.debug(pipeline("", "held", "held-too", "deploy, depends_on: [held-too]"))
		w.Release("held-too")
		build.WaitStep("deploy", drone.StatusSkipped)
		w.Exit("held", 7, false)
		w.expectTrueResult(build)
	})
}

func TestTheCommandIsShownAfterALineThatMayBeginAWrappedSecret(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.Push(pipeline("", "held"+withSecret), dronetest.Secret("token", "abcdef012345"))
		first.Cancel()
		w.start(nil)
		build := first.Debug()
		time.Sleep(5 * time.Second)
		w.Print("held", strings.Repeat("9", 62)+"ab") // a SHA-256 sum is as long as a line of PEM
		w.FailAndStayOpen("held", 7, debuggedFigures)
		build.WaitLive("held", "drone-runner-kube shell")
		w.Exit("held", 7, false)
		w.expectTrueResult(build)
	})
}

func TestTheBuildAfterAnOpenStepHasANewCache(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.Push(pipeline("volumes: [{name: c, cache: {}}]", "early, volumes: [{name: c, path: /c}]", "held"), dronetest.PullRequest(dronetest.Slug))
		first.Cancel()
		w.start(nil, cacheIsOn)
		build := first.Debug()
		time.Sleep(5 * time.Second)
		w.FailAndStayOpen("held", 7, debuggedFigures)
		build.WaitLive("held", "drone-runner-kube shell")
		w.Exit("held", 7, false)
		w.expectTrueResult(build)
		w.expectCache(w.pushCached("next", dronetest.PullRequest(dronetest.Slug)), "next", "it is new")
		w.expectCache(w.pushCached("last", dronetest.PullRequest(dronetest.Slug)), "last", "warm")
	})
}

func TestOnlyAStepOfADebugBuildCanSayThatItStaysOpen(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(nil)
		build := w.push("", "held")
		w.FailAndStayOpen("held", 7, debuggedFigures)
		w.Release("held")
		w.expect(build, drone.StatusPassing, "")
		if log := build.Log("held"); strings.Contains(log, "stays open") || w.stored() == nil {
			t.Errorf("the stage has taught nothing, or the step's log is wrong:\n%s", log)
		}
	})
}
