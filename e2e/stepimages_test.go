//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

func TestAStepThatCannotStartFailsAtItsTurnAndNotBefore(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	keepGuessesSmall(h)
	h.Daemon()
	const earlier = `
steps:
- {name: one, image: alpine, commands: [echo one]}
- {name: two, image: alpine, commands: [echo two]}
`
	const beside = "clone: {}\nsteps:\n- {name: one, image: alpine, commands: [echo one], depends_on: [clone]}\n"
	last := func(image, more string) string {
		return fmt.Sprintf("- {name: last, image: %s, commands: ['true']%s}\n", image, more)
	}
	cases := []struct {
		build *dronetest.Build
		steps []string
		word  string
	}{
		{h.Build(earlier + last("lab/noshell", ", pull: if-not-exists")), []string{"one: success", "two: success", "last: error"}, "needs /bin/sh"},
		{h.Build(earlier + last("e2e/missing:1", "")), []string{"one: success", "two: success", "last: error"}, "not found"},
		// An official image is pulled ahead of its step's turn.
		{h.Build(earlier + last("alpine:missing", "")), []string{"one: success", "two: success", "last: error"}, "not found"},
		// The image of a step that follows the clone is in the pod from the start.
		{h.Build(beside + last("e2e/missing", ", depends_on: [clone]")), []string{"clone: success", "one: success", "last: error"}, "not found"},
		{h.Build(beside + last("lab/noshell", ", depends_on: [clone]")), []string{"clone: success", "one: success", "last: error"}, "needs /bin/sh"},
	}

	for _, c := range cases {
		h.Expect(c.build, "error")
		h.ExpectSteps(c.build, c.steps...)
		h.Contains(c.build.Stage().Error, `"last"`, c.word)
	}
}

func TestAStepRunsOnTheImageThatAnEarlierStepPushed(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	keepGuessesSmall(h)
	h.Daemon()
	witness := h.Witness()
	// One name has an image of an earlier build. The others are new, and the step that pushes them does not name them.
	named, unnamed, bare := h.NewImage("library/alpine"), "e2e/"+h.Namespace+":1", "bare-"+h.Namespace+":1"
	pushed := witness.Hold("publish")
	build := h.Build(fmt.Sprintf(`
steps:
- {name: publish, image: alpine, commands: ["echo crane push %s", echo pushing, %q]}
- {name: named, image: %[1]q, commands: [id -u], depends_on: [publish]}
- {name: unnamed, image: %[3]q, commands: [id -u], depends_on: [publish]}
- {name: bare, image: %[4]q, commands: [id -u], depends_on: [publish]}
- {name: plugin, image: lab/noshell, depends_on: [publish]}
`, named, witness.Command("publish"), unnamed, bare))
	build.WaitLive("publish", "pushing")

	h.PushImage("lab/nonroot", named)
	h.PushImage("lab/nonroot", unnamed)
	h.PushImage("lab/nonroot", "library/"+bare)
	pushed()

	h.Expect(build, "success")
	h.HasLines(build.Log("named"), "1000")
	h.HasLines(build.Log("unnamed"), "1000")
	h.HasLines(build.Log("bare"), "1000")
	h.HasLines(build.Log("plugin"), "hello-without-a-shell")
}
