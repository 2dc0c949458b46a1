//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// asSecondStep gives a pipeline in which a step called "second" has the given keys.
func asSecondStep(keys string) string {
	return "steps:\n- {name: first, image: alpine, commands: [echo done]}\n- {name: second, " + keys + "}\n"
}

func TestAMissingImageOrProgramFailsItsStepInTheKubeletsWords(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	keepGuessesSmall(h)
	h.Daemon()
	h.DaemonAs(harness.OldRole(), "DRONE_RUNNER_LABELS=role:old")
	const oldRole = "node: {role: old}\n"
	plugin := h.Build(asSecondStep("image: no/plugin"))
	entrypoint := h.Build(asSecondStep("image: alpine, command: [/nope]"))
	shell := h.Build(asSecondStep("image: lab/noshell, commands: [echo hello]"))
	oldFirst := h.Build(oldRole + "steps: [{name: first, image: no/image, commands: [echo hello]}]")
	oldPlugin := h.Build(oldRole + asSecondStep("image: no/plugin"))

	expectFailure(t, h, plugin, "error", "second", "cannot pull its image", "no/plugin", "not found", "image_pull_secrets")
	h.ExpectSteps(plugin, "first: success", "second: error")
	expectFailure(t, h, entrypoint, "error", "second", "could not start", `"/nope"`, "no such file", "entrypoint")
	expectFailure(t, h, shell, "error", "second", "could not start", "lab/noshell", "needs /bin/sh")
	h.ExpectSteps(shell, "first: success", "second: error")
	expectFailure(t, h, oldFirst, "error", "first", "cannot pull its image", "no/image", "not found")
	expectFailure(t, h, oldPlugin, "error", "second", "no/plugin", "permission to list and watch events")
}

func TestALatestImageThatIsPushedAnewReplacesTheNodesCopy(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	witness, image := h.Witness(), "e2e/"+h.Namespace
	step := func(name, more string) string {
		return fmt.Sprintf("- {name: %s, image: %s, commands: [id -u]%s}\n", name, image, more)
	}
	h.PushImage("library/alpine", image)
	h.Expect(h.Build("steps:\n"+step("warm", "")), "success")

	h.PushImage("lab/nonroot", image)
	kept := h.Build("steps:\n" + step("kept", ", pull: if-not-exists"))
	h.Expect(kept, "success")
	h.HasLines(kept.Log("kept"), "0")

	// Of the two first steps only one pulls. The image then changes again while the build runs.
	pushed := witness.Hold("publish")
	build := h.Build("steps:\n" + step("one", "") + step("two", "") +
		fmt.Sprintf("- {name: publish, image: alpine, commands: [echo pushing, %q], depends_on: [one, two]}\n", witness.Command("publish")) +
		step("last", ", depends_on: [publish]"))
	build.WaitLive("publish", "pushing")
	h.PushImage("library/alpine", image)
	pushed()

	h.Expect(build, "success")
	h.HasLines(build.Log("one"), "1000")
	h.HasLines(build.Log("two"), "1000")
	h.HasLines(build.Log("last"), "0")
}

// A kubelet pulls one image at a time, so the cases run in turn, on a node of their own.
func TestAStepSaysWhichImageItWaitsForAndOutlastsASlowOrFailingRegistry(t *testing.T) {
	t.Parallel()
	h := harness.New(t, harness.Patient())
	keepGuessesSmall(h)
	node := h.FaultNode(harness.MortalNode)
	daemon := h.Daemon(jsonLogs)
	var failing atomic.Bool
	var held atomic.Pointer[chan struct{}]
	hold := func() (release func()) {
		gate := make(chan struct{})
		held.Store(&gate)
		return func() { close(gate) }
	}
	h.FaultyRegistry(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		select {
		case <-*held.Load():
		case <-r.Context().Done():
		}
		if failing.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		registry.ServeHTTP(w, r)
	})
	newImage := func() string { return harness.FaultyHost + "/" + h.NewImage("library/alpine") }

	image, release := newImage(), hold()
	first := h.Build(node + strings.Replace(passingStep, "alpine", image, 1))
	first.WaitLive("test", image)
	failing.Store(true)
	release()
	h.Contains(first.WaitLive("test", "will try again").Text, image, "503 Service Unavailable")
	failing.Store(false)
	h.Expect(first, "success")
	expectWait(t, h, daemon, first, "wait.image", 4)

	image, release = newImage(), hold()
	later := h.Build(node + asSecondStep("image: "+image+", command: [echo, pulled]"))
	cancelled := h.Build(node + asSecondStep("image: "+image+", command: [echo, pulled]"))
	later.WaitLive("second", "waiting for image "+image)
	expectCancellable(t, h, cancelled, "second", "waiting for image "+image)
	release()
	h.Expect(later, "success")
	h.HasLines(later.Log("second"), "pulled")
	expectWait(t, h, daemon, later, "wait.image", 4)
}
