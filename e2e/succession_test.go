//go:build e2e

package e2e

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/drone/drone-go/plugin/secret"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// cutOff takes the API server from one runner, until the function that it gives is called.
func cutOff(api *harness.APIProxy) (mend func()) {
	var mended atomic.Bool
	api.On("", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !mended.Load() {
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	})
	api.Cut("")
	return func() { mended.Store(true) }
}

func TestAHolderThatWasCutOffFromTheClusterLetsGo(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	api := h.APIProxy(harness.FullRole())
	isolated, relay := h.Daemon(api.Env, shortLease), newRelay(h)
	releaseSecond, releaseNotify := relay.witness.Hold("second"), relay.witness.Hold("notify")
	relay.push()
	relay.WaitLive("second", "before")
	h.Daemon()

	mend := cutOff(api)
	releaseSecond()
	relay.witness.Wait("notify")
	mend()

	h.Until("the old holder to let go", func() bool { return isolated.Metric("drone_runner_stages_total", `result="handed_over"`) == 1 })
	releaseNotify()
	relay.expectUnharmed(t)
}

func TestASuccessorOfTheLastReleaseWaitsForAnExtensionThatIsStillStarting(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	var down atomic.Bool
	vault := serveExtension(t, "SECRET", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			http.Error(w, "starting", http.StatusServiceUnavailable)
			return
		}
		secret.Handler(extensionToken, vaultExtension{}, nil).ServeHTTP(w, r)
	}))
	stopping, witness := h.ReleasedDaemon(append(vault, "DRONE_RUNNER_DRAIN_TIMEOUT=1s")...), h.Witness()
	release := witness.Hold("deploy")
	build := h.Build(`
steps:
- name: deploy
  image: alpine
  environment: {TOKEN: {from_secret: token}}
  commands: ['echo "$TOKEN"', "` + witness.Command("deploy") + `"]
---
{kind: secret, name: token, get: {path: ci/deploy, name: key}}
`)
	witness.Wait("deploy")
	stopping.Stop()
	down.Store(true)

	h.Daemon(vault...).WaitOutput("trying again later")
	down.Store(false)
	release()

	h.Expect(build, "success")
	h.HasLines(build.Log("deploy"), "******")
}

func TestAResultThatTheServerKeepsRefusingIsReportedLater(t *testing.T) {
	t.Parallel()
	h := harness.New(t, harness.Patient())
	var mended atomic.Bool
	h.Before(dronetest.EndStage, func(call *dronetest.Call) {
		if !mended.Load() {
			call.Status = http.StatusInternalServerError
		}
	})
	daemon, relay := h.Daemon(shortLease), newRelay(h)
	relay.push()

	daemon.WaitOutput("cannot report the stage's result")
	mended.Store(true)

	relay.expectUnharmed(t)
}

func TestASuccessorMarksALogWhoseBeginningTheNodeHasRotatedAway(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	doomed, witness := h.Daemon(shortLease), h.Witness()
	release := witness.Hold("printed")
	build := h.Build(`
steps:
- name: print
  image: alpine
  commands:
  - |
    ` + numberedLines(1, 110_000) + `
  - ` + witness.Command("printed") + `
  - echo the end
`)
	witness.Wait("printed")
	doomed.Kill()
	awaitRotation(h, h.Pod(build), "print")
	release()

	h.Daemon()

	h.Expect(build, "success")
	h.Contains(harness.Notes(build.Log("print")), "gap: the beginning")
	h.HasLines(build.Log("print"), "the end")
}

func TestAStepWhoseTurnCameDuringAnOutageDoesNotStartAfterACancellation(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	api, witness := h.APIProxy(harness.FullRole()), h.Witness()
	h.Daemon(api.Env)
	release := witness.Hold("first")
	build := h.Build(`
steps:
- {name: first, image: alpine, commands: ["` + witness.Command("first") + `"]}
- {name: deploy, image: lab/plugin}
`)
	witness.Wait("first")
	var refused, stepOver, mended, written atomic.Bool
	api.On("update pods", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !mended.Load() {
			// The first write to arrive after the step's end may have been sent before it.
			mended.Store(stepOver.Load())
			refused.Store(true)
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
		written.Store(true)
	})
	// The pod stays until its stage is reported, so a write gets its chance to start the step.
	h.Before(dronetest.EndStage, func(call *dronetest.Call) {
		if !written.Load() {
			call.Status = http.StatusInternalServerError
		}
	})
	release()
	build.WaitStep("deploy", "running")
	h.Until("a write to be refused", refused.Load)

	build.Cancel()
	build.Log("deploy")
	stepOver.Store(true)

	h.Until("a write to succeed", written.Load)
	h.WaitClean()
	h.Contains(h.Container(h.Pod(build), "deploy").Image, "placeholder")
}

// Anyone who can make a pod can write a lease that names no server.
func TestAnUnsignedLeaseCostsItsPodAndNotItsNamespace(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Kubectl("run", h.Namespace, "--image=alpine", "--labels=io.drone.managed-by=drone-runner-kube",
		"--annotations=io.drone.lease=format=1&stage=1&until=1", `--overrides={"spec": {"nodeSelector": {"no": "such-node"}}}`)

	h.DaemonAs(harness.OldRole().With("namespaces", "create", "delete")).WaitOutput("removed a pod")

	if phase := h.Kubectl("get", "namespace", h.Namespace, "-o", "jsonpath={.status.phase}"); phase != "Active" {
		t.Errorf("the namespace is %s", phase)
	}
}

// The loader complains of the library before the shell has reached its gate.
func TestWhatAWaitingContainerPrintsIsNotTakenForItsStepsStart(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	stopping, witness := h.Daemon("DRONE_RUNNER_DRAIN_TIMEOUT=1s"), h.Witness()
	release := witness.Hold("build")
	build := h.Build(`
environment: {LD_PRELOAD: /missing.so}
steps:
- {name: build, image: debian, commands: ["` + witness.Command("build") + `"]}
- {name: test, image: debian, commands: [exit 1]}
- {name: deploy, image: debian, commands: ["` + witness.Command("deploy") + `"]}
`)
	build.WaitLive("build", "missing.so")
	stopping.Stop()
	h.Daemon().WaitOutput("taking the stage over")
	release()

	h.Expect(build, "failure")
	h.ExpectSteps(build, "build: success", "test: failure", "deploy: skipped")
	h.Lacks(build.Log("test"), "gap:", "\x1e")
	witness.Expect(0, "deploy")
}
