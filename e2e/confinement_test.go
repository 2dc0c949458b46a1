//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

const registryPassword = "opens-the-registry"

// publishImage takes the registry's address, the image's name, and further lines of the step.
const publishImage = `
clone: {}
steps:
- name: publish
  image: plugins/docker
  settings:
    registry: %[1]s
    repo: %[1]s/%[2]s
    tags: [one, two]
    build_args: [REGISTRY=%[1]s]
    insecure: true
    daemon_retry_count: 100
    username: builder
    password: {from_secret: password}
%[3]s`

const dockerfileHead = "ARG REGISTRY\nFROM $REGISTRY/library/alpine\n"

// confinedIDs matches the uid_map of a process whose root is not the node's.
var confinedIDs = regexp.MustCompile(`(?m)^ *0 +[1-9]\d{4,} +65536$`)

// daemonWithRegistry begins a test that also runs under cgroup v2, and gives the registry's address.
func daemonWithRegistry(t *testing.T) (*harness.Harness, string) {
	t.Helper()
	t.Parallel()
	harness.Repeat(t, harness.OnCgroupV2)
	h := harness.New(t)
	h.Daemon()
	return h, h.ServeRegistry("builder", registryPassword)
}

// expectImageBuild waits longer than Expect, as the emulated node is slow to unpack Docker and to start it.
func expectImageBuild(t *testing.T, h *harness.Harness, build *dronetest.Build, status string) {
	t.Helper()
	dronetest.Within(t, 3*dronetest.Patience, "the build to end", func() bool { return build.Show().Finished != 0 })
	h.Expect(build, status)
}

func expectConfined(t *testing.T, pod *corev1.Pod, uidMap string) {
	t.Helper()
	if ptr.Deref(pod.Spec.HostUsers, true) || slices.ContainsFunc(pod.Spec.Containers, plan.IsPrivileged) {
		t.Errorf("the pod has the node's users, or a privileged container:\n%v", pod.Spec)
	}
	if !confinedIDs.MatchString(uidMap) {
		t.Errorf("the build's uid_map is not that of a user namespace:\n%s", uidMap)
	}
}

func TestAnUntrustedRepositoryBuildsAndPushesAnImageWithoutRootOnTheNode(t *testing.T) {
	h, registry := daemonWithRegistry(t)
	build := h.Build(fmt.Sprintf(publishImage, registry, h.Namespace, "- {name: try, image: \""+registry+"/"+h.Namespace+":two\", commands: [cat /tmp/ids /source.txt]}"),
		dronetest.Secret("password", registryPassword), dronetest.File("source.txt", "from the commit\n"),
		dronetest.File("Dockerfile", dockerfileHead+"COPY source.txt /\nUSER 1000\nRUN cat /proc/self/uid_map >/tmp/ids\n"))

	expectImageBuild(t, h, build, "success")
	h.HasLines(build.Log("try"), "from the commit")
	expectConfined(t, h.Pod(build), harness.Printed(build.Log("try")))
}

func TestAConfinedImageBuildIsHeldToItsStepsMemoryLimit(t *testing.T) {
	h, registry := daemonWithRegistry(t)
	build := h.Build(fmt.Sprintf(publishImage, registry, h.Namespace, "  resources: {limits: {memory: 500MiB}}"),
		dronetest.Secret("password", registryPassword),
		dronetest.File("Dockerfile", dockerfileHead+"RUN dd if=/dev/zero of=/dev/null bs=700M count=1\n"))

	expectImageBuild(t, h, build, "failure")
	h.Contains(build.Log("publish"), "RUN dd")
	h.Contains(build.Stage().Error, `step "publish"`, "ran out of memory at its limit of 500MiB")
}

const dockerInDocker = `
volumes: [{name: socket, temp: {}}]
services:
- name: docker
  image: docker:dind
  privileged: true
  command: [--insecure-registry, "%[1]s"]
  volumes: [{name: socket, path: /var/run}]
steps:
- name: run
  image: docker:dind
  volumes: [{name: socket, path: /var/run}]
  environment: {PASSWORD: {from_secret: password}}
  commands:
  - until docker version >/dev/null 2>&1; do sleep 1; done
  - echo "$PASSWORD" | docker login --username builder --password-stdin %[1]s
  - echo from the workspace >note
  - docker run --privileged --volume "$PWD:/work" %[1]s/library/alpine cat /work/note /proc/self/uid_map
  - docker run --detach --publish 8000:8080 %[1]s/lab/service
  - until wget -qO- docker:8000; do sleep 1; done
`

func TestADockerInDockerServiceRunsConfinedUnderTheOldRole(t *testing.T) {
	t.Parallel()
	harness.Repeat(t, harness.OnCgroupV2)
	h := harness.New(t)
	h.DaemonAs(harness.OldRole())
	build := h.Build(fmt.Sprintf(dockerInDocker, h.ServeRegistry("builder", registryPassword)), dronetest.Secret("password", registryPassword))

	expectImageBuild(t, h, build, "success")
	h.HasLines(build.Log("run"), "from the workspace", "hello-from-service")
	expectConfined(t, h.Pod(build), harness.Printed(build.Log("run")))
}

const dockerPlugin = "steps: [{name: publish, image: plugins/docker}]\n"

func expectUnconfinable(t *testing.T, h *harness.Harness, build *dronetest.Build, words ...string) {
	t.Helper()
	h.Expect(build, "error")
	h.Contains(build.Stage().Error, append(words, `step "publish" runs Docker in a user namespace`, "trusted", "DRONE_RUNNER_PRIVILEGED_BUILTINS=true")...)
	h.WaitClean()
	for _, pod := range h.Pods() {
		if slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.ContainerID != "" }) {
			t.Errorf("a container was made:\n%v", pod.Status)
		}
	}
}

func TestNothingStartsInAPodWhoseUserNamespaceTheClusterDrops(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	// What an API server does whose feature gates are off. The first operation lets the patch fit any pod.
	mutatePods(t, h, `[{"op": "add", "path": "/spec/hostUsers", "value": true}, {"op": "remove", "path": "/spec/hostUsers"},
		{"op": "add", "path": "/spec/containers/0/securityContext", "value": {"capabilities": {"add": ["SYS_ADMIN"]}}}]`)
	h.DaemonAs(harness.OldRole())

	expectUnconfinable(t, h, h.Build(dockerPlugin), "dropped hostUsers", "Kubernetes 1.33")
}

func TestAnImageBuildFailsAtOnceWherePodSecurityRefusesItAndDoctorSaysSo(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Kubectl("label", "namespace", h.Namespace, "pod-security.kubernetes.io/enforce=baseline")
	h.Daemon()

	expectUnconfinable(t, h, h.Build(dockerPlugin), "PodSecurity")
	expectDoctor(t, h, nil, 0, "warning +default pod that builds an image: .*PodSecurity")
}

func TestAnImageBuildFailsAtOnceOnANodeWithoutUserNamespacesAndDoctorSaysSo(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Setenv("DRONE_POLICY_FILE", h.WriteFile("policy.yml", "name: default\n"+h.FaultNode(harness.MortalNode)))
	h.Daemon()

	expectUnconfinable(t, h, h.Build(dockerPlugin), "node node3 cannot make one", "runc 1.2")
	expectDoctor(t, h, nil, 0, "warning .* that builds an image: would fail on 1 node with a runtime that reports no user namespaces")
}
