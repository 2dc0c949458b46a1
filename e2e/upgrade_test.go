//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/drone/drone-go/drone"
	"github.com/drone/drone-go/plugin/secret"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// rotatingVault gives a new value on each lookup.
type rotatingVault struct{ lookups atomic.Int32 }

const rotatingPrefix = "leased-credential-"

func (v *rotatingVault) Find(context.Context, *secret.Request) (*drone.Secret, error) {
	return &drone.Secret{Data: fmt.Sprint(rotatingPrefix, v.lookups.Add(1), "-end")}, nil
}

// handOver gives a build whose steps print a command's output. Between its second step's start and end, start's daemon leaves and a new one takes over.
func handOver(h *harness.Harness, start func(...string) *harness.Daemon, leave func(*harness.Daemon), command, secrets string, env ...string) *dronetest.Build {
	witness := h.Witness()
	first, release := start(append(env, shortLease, "DRONE_RUNNER_DRAIN_TIMEOUT=1s")...), witness.Hold("running")
	build := h.Build(`
steps:
- {name: done, image: alpine, environment: &env {TOKEN: {from_secret: token}}, commands: [&print '` + command + `']}
- {name: running, image: alpine, environment: *env, commands: [*print, "` + witness.Command("running") + `"]}
- {name: later, image: alpine, environment: *env, commands: [*print, "` + witness.Command("later") + `", exit 3]}
` + secrets)
	build.WaitLive("running", "******")
	build.WaitStep("done", "success")
	leave(first)
	h.Daemon(env...).WaitOutput("taking the stage over")
	release()

	h.Expect(build, "failure")
	h.ExpectSteps(build, "done: success", "running: success", "later: failure")
	witness.Expect(1, "running", "later")
	return build
}

const (
	printSecrets = `login=$(cut -d" " -f4 ~/.netrc); echo "clone=$login token=$TOKEN"`
	fromVault    = "---\n{kind: secret, name: token, get: {path: ci/deploy, name: key}}\n"
)

func stopDaemon(d *harness.Daemon) { d.Stop() }

func killDaemon(d *harness.Daemon) { d.Kill() }

func TestASuccessorMasksSecretsThatHaveChangedAndAsksForNone(t *testing.T) {
	t.Parallel()
	h, vault := harness.New(t, harness.RenewedToken()), &rotatingVault{}
	underOldRole := func(env ...string) *harness.Daemon { return h.DaemonAs(harness.OldRole(), env...) }
	build := handOver(h, underOldRole, stopDaemon, printSecrets, fromVault, serveExtension(t, "SECRET", secret.Handler(extensionToken, vault, nil))...)

	for _, step := range []string{"done", "running", "later"} {
		h.HasLines(build.Log(step), "clone=****** token=******")
	}
	if lookups, reads := vault.lookups.Load(), len(h.Calls(dronetest.Detail)); lookups != 1 || reads != 1 {
		t.Errorf("the secret was looked up %d times, and the details were read %d times", lookups, reads)
	}
	expectPods(t, h, build, 1)
}

func TestAnUpgradeLosesNoLogThoughTheCloneTokenIsRenewed(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*harness.Daemon){"handed over": stopDaemon, "crashed": killDaemon} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := harness.New(t, harness.RenewedToken())
			build := handOver(h, h.ReleasedDaemon, leave, printSecrets+`; echo "$login" | base64`, "", "DRONE_RUNNER_SECRETS=token:does-not-change")

			for _, step := range []string{"done", "running", "later"} {
				if got, want := harness.Printed(build.Log(step)), "clone=****** token=******\n******\n"; got != want {
					t.Errorf("%s printed %q, want %q", step, got, want)
				}
			}
			expectPods(t, h, build, 1)
		})
	}
}

func TestAnUpgradeWithholdsTheOutputOfAPodWhoseOtherSecretHasChanged(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	build := handOver(h, h.ReleasedDaemon, stopDaemon, `echo "$TOKEN"`, fromVault, serveExtension(t, "SECRET", secret.Handler(extensionToken, &rotatingVault{}, nil))...)

	h.HasLines(build.Log("done"), "******")
	for _, step := range []string{"running", "later"} {
		h.Contains(harness.Notes(build.Log(step)), "output is withheld")
	}
	h.Lacks(build.Text(), rotatingPrefix)
}

func TestAfterARollbackTheLastReleaseEndsAStageOfThisOne(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	daemon, build := h.Daemon("DRONE_RUNNER_DRAIN_TIMEOUT=1s"), h.Build(endlessStep)
	build.WaitLive("wait", "lingering")
	daemon.Stop()
	h.ReleasedDaemon()

	expectFailure(t, h, build, "error", "wait", "this older runner knows")
	h.Contains(build.Log("wait"), "lingering")
}

// During a rolling upgrade, each release watches the other's pods.
func TestTheLastReleaseLeavesALiveStageOfThisOneAlone(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	holder, relay := h.Daemon("DRONE_ENGINE_LEASE=6s"), newRelay(h)
	release := relay.witness.Hold("second")
	relay.push()
	relay.witness.Wait("second")
	released := h.ReleasedDaemon()
	awaitOutliving(h, relay.Build)
	release()

	relay.expectUnharmed(t)
	expectTakeovers(t, 0, holder, released)
}
