//go:build e2e

package e2e

import (
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

const shortLease = "DRONE_ENGINE_LEASE=3s"

// relay is a build that shows whether a change of runners did it any harm.
type relay struct {
	*dronetest.Build
	h       *harness.Harness
	witness *harness.Witness
}

func newRelay(h *harness.Harness) *relay { return &relay{h: h, witness: h.Witness()} }

func (r *relay) push(options ...dronetest.PushOption) {
	r.Build = r.h.Build(strings.NewReplacer(
		"FIRST", r.witness.Command("first"), "SECOND", r.witness.Command("second"),
		"DEPLOY", r.witness.Command("deploy"), "NOTIFY", r.witness.Command("notify"),
	).Replace(`
steps:
- name: first
  image: alpine
  commands: [seq 3, FIRST]
- name: second
  image: alpine
  environment: {TOKEN: {from_secret: token}}
  commands: [echo "before $TOKEN", SECOND, echo "after $TOKEN", exit 3]
- name: deploy
  image: alpine
  commands: [DEPLOY]
- name: notify
  image: alpine
  commands: [NOTIFY, echo "$DRONE_STAGE_STATUS $DRONE_FAILED_STEPS"]
  when: {status: [failure]}
`), append(options, dronetest.Secret("token", "survives-no-runner"))...)
}

// expectUnharmed checks the true result, each side effect once, and whole and masked logs.
func (r *relay) expectUnharmed(t *testing.T) {
	t.Helper()
	r.h.Expect(r.Build, "failure")
	r.h.ExpectSteps(r.Build, "first: success", "second: failure", "deploy: skipped", "notify: success")
	if code := r.Step("second").ExitCode; code != 3 {
		t.Errorf("the exit code is %d, want 3", code)
	}
	for step, want := range map[string]string{"first": "1\n2\n3\n", "second": "before ******\nafter ******\n", "notify": "failure second\n"} {
		if got := harness.Printed(r.Log(step)); got != want {
			t.Errorf("step %s printed %q, want %q", step, got, want)
		}
	}
	r.h.Contains(harness.Notes(r.Log("first")), "Reserved for this stage")
	r.h.WaitClean()
	r.witness.Expect(1, "first", "second", "notify")
	r.witness.Expect(0, "deploy")
	expectPods(t, r.h, r.Build, 1)
}

func expectTakeovers(t *testing.T, want float64, daemons ...*harness.Daemon) {
	t.Helper()
	var got float64
	for _, daemon := range daemons {
		got += daemon.Metric("drone_runner_stages_taken_over_total")
	}
	if got != want {
		t.Errorf("there were %v takeovers, want %v", got, want)
	}
}

func TestAStageSurvivesARunnerThatIsKilledBeforeThePodHasItsSecrets(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	api := h.APIProxy(harness.OldRole())
	doomed, relay := h.DaemonAs(harness.OldRole(), api.Env, shortLease), newRelay(h)
	api.On("create secrets", func(http.ResponseWriter, *http.Request, http.Handler) {
		doomed.Kill()
		panic(http.ErrAbortHandler)
	})
	relay.push()
	doomed.Wait()

	h.DaemonAs(harness.OldRole())

	relay.expectUnharmed(t)
}

func TestOneOfTwoReplicasCarriesOnTheStepOfARunnerThatIsKilled(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	doomed, relay := h.Daemon(shortLease), newRelay(h)
	release := relay.witness.Hold("second")
	relay.push()
	relay.WaitLive("second", "before")
	left, right := h.Daemon(), h.Daemon()

	doomed.Kill()

	h.Until("the live log to begin anew", func() bool {
		count := 0
		for _, line := range relay.Live("second") {
			count += strings.Count(line.Text, "before ******")
		}
		return count > 1
	})
	release()
	relay.expectUnharmed(t)
	expectTakeovers(t, 1, left, right)
	if machine := relay.Stage().Machine; machine == doomed.Name {
		t.Errorf("the stage's machine is still %s", machine)
	}
}

// The runner dies as it stores the log of the step that failed: the server has
// the log but not the result, and the next step may or may not have been let go.
func TestAStageSurvivesARunnerThatIsKilledBetweenSteps(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	doomed, relay := h.DaemonAs(harness.OldRole(), shortLease), newRelay(h)
	release := relay.witness.Hold("second")
	relay.push()
	relay.WaitStep("first", "success")
	h.Before(dronetest.Upload, dronetest.Once(func(*dronetest.Call) { doomed.Kill() }))
	release()
	doomed.Wait()

	h.DaemonAs(harness.OldRole())

	relay.expectUnharmed(t)
}

func TestAStepThatEndsWhileNobodyHoldsItsStageKeepsItsResult(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	doomed, relay := h.Daemon(shortLease), newRelay(h)
	release := relay.witness.Hold("second")
	relay.push()
	relay.witness.Wait("second")
	doomed.Kill()
	release()

	h.Daemon()

	relay.expectUnharmed(t)
}

func TestAStageSurvivesARunnerThatIsKilledDuringItsLastReport(t *testing.T) {
	t.Parallel()
	for name, arrives := range map[string]bool{"which is lost": false, "which arrives": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := harness.New(t)
			doomed, relay := h.Daemon(shortLease), newRelay(h)
			h.Before(dronetest.EndStage, dronetest.Once(func(call *dronetest.Call) {
				doomed.Kill()
				if !arrives {
					call.Drop()
				}
			}))
			relay.push()
			doomed.Wait()

			h.Daemon()

			relay.expectUnharmed(t)
		})
	}
}

func TestAHolderThatWasOnlyFrozenLetsGo(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	frozen, relay := h.Daemon(shortLease), newRelay(h)
	releaseSecond, releaseNotify := relay.witness.Hold("second"), relay.witness.Hold("notify")
	relay.push()
	relay.WaitLive("second", "before")
	successor := h.Daemon()

	frozen.Signal(syscall.SIGSTOP)
	releaseSecond()
	relay.witness.Wait("notify")
	frozen.Signal(syscall.SIGCONT)

	h.Until("the old holder to let go", func() bool { return frozen.Metric("drone_runner_stages_total", `result="handed_over"`) == 1 })
	releaseNotify()
	relay.expectUnharmed(t)
	expectTakeovers(t, 1, frozen, successor)
	if machine := relay.Stage().Machine; machine != successor.Name {
		t.Errorf("the stage's machine is %s, want %s", machine, successor.Name)
	}
}

func TestCancellationHoldsAfterATakeoverAndWhileNobodyHoldsTheStage(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	doomed := h.Daemon(shortLease)
	unheld, carried := h.Build(endlessStep), h.Build(endlessStep)
	unheld.WaitLive("wait", "lingering")
	carried.WaitLive("wait", "lingering")
	doomed.Kill()
	unheld.Cancel()

	successor := h.Daemon()
	h.Until("the takeover", func() bool { return successor.Metric("drone_runner_stages_taken_over_total") == 1 })
	carried.Cancel()

	h.WaitClean()
	// Only the details would tell a successor why the server has ended a stage.
	for build, why := range map[*dronetest.Build]string{
		unheld:  "[runner] the Drone server has ended the stage, and the runner did not hear why.",
		carried: "[runner] the build was cancelled.",
	} {
		h.Expect(build, "killed")
		h.ExpectSteps(build, "wait: killed", "later: skipped")
		h.HasLines(build.Log("wait"), "lingering", why)
	}
}

func TestAServiceAndItsStepsAreCarriedOnThroughTwoCrashes(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	daemon, witness := h.Daemon(shortLease), h.Witness()
	releases := map[string]func(){"left": witness.Hold("left"), "join": witness.Hold("join")}
	build := h.Build(`
services:
- {name: web, image: lab/service, ready: {port: 8080}}
steps:
- {name: left, image: alpine, commands: ["` + witness.Command("left") + `"]}
- {name: right, image: alpine, commands: ["` + witness.Command("right") + `"]}
- name: join
  image: alpine
  commands: ["` + witness.Command("join") + `", "wget -qO- http://web:8080"]
  depends_on: [left, right]
`)

	for _, step := range []string{"left", "join"} {
		witness.Wait(step)
		daemon.Kill()
		releases[step]()
		daemon = h.Daemon(shortLease)
	}

	h.Expect(build, "success")
	h.ExpectSteps(build, "web: success", "left: success", "right: success", "join: success")
	h.HasLines(build.Log("join"), "hello-from-service")
	witness.Expect(1, "left", "right", "join")
}

// A lost answer leaves the runner with an old version, as a takeover does.
func TestReportsWhoseAnswersAreLostStillArrive(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	var dropped sync.Map
	for _, kind := range []dronetest.Kind{dronetest.Accept, dronetest.BeginStep, dronetest.Upload, dronetest.EndStep, dronetest.EndStage} {
		h.After(kind, func(call *dronetest.Call) {
			if _, again := dropped.LoadOrStore([2]any{kind, call.ID}, true); !again {
				call.Drop()
			}
		})
	}
	h.Daemon()
	relay := newRelay(h)

	relay.push()

	relay.expectUnharmed(t)
}
