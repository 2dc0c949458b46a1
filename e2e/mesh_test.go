//go:build e2e

package e2e

import (
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// As meshes do, this puts a proxy that never ends before the pod's own containers, and adds an init container.
const meshPatch = `[
  {"op": "add", "path": "/spec/containers/0", "value": {"name": "linkerd-proxy", "image": "lab/service"}},
  {"op": "add", "path": "/spec/initContainers", "value": [{"name": "mesh-init", "image": "alpine", "command": ["true"]}]}
]`

func TestABuildWaitsForAMeshsWebhookAndEndsThoughItsSidecarNeverDoes(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	down := mutatePods(t, h, meshPatch)
	h.Daemon()

	down.Store(true)
	build := h.Build(`
services:
- {name: web, image: alpine, ready: {port: 8081}, commands: [sleep 3, echo served > /tmp/page, httpd -f -p 8081 -h /tmp]}
steps:
- {name: first, image: alpine, commands: ["until wget -qO- http://localhost:8080; do sleep 0.1; done"]}
- {name: second, image: alpine, commands: ["wget -qO- http://web:8081/page"]}
- {name: plugin, image: lab/plugin, settings: {key: value}}
`)
	h.Contains(build.WaitLive("web", "waiting for the Kubernetes API server").Text, `failed calling webhook "platform.cluster.test"`)
	down.Store(false)

	h.Expect(build, "success")
	h.ExpectSteps(build, "web: success", "first: success", "second: success", "plugin: success")
	h.HasLines(build.Log("first"), "hello-from-service")
	h.HasLines(build.Log("second"), "served")
	if probe := h.Pod(build).Spec.Containers[1].StartupProbe; probe.Exec == nil {
		t.Errorf("the port is checked by %+v, which Linkerd's proxy would answer", probe)
	}
	h.HasLines(build.Log("plugin"), "PLUGIN_KEY=value")
}
