//go:build e2e

package e2e

import (
	"os"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// It goes through the Drone server, which is stricter than exec.
func TestTheDemosPipelinePasses(t *testing.T) {
	t.Parallel()
	file, err := os.ReadFile("../examples/demo.yml")
	if err != nil {
		t.Fatal(err)
	}
	h := harness.New(t)
	h.Daemon()
	build := h.Push(string(file))

	h.Expect(build, "success")
	figuresIn(t, harness.Notes(build.Log("web")), `build +100m +512MiB +built-in guess`)
	h.HasLines(build.Log("unit"), "1000000")
	h.HasLines(build.Log("integration"), "hello from the service")
}
