//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// withLayers starts a runner whose claims have that size, and gives the address of a registry.
func withLayers(t *testing.T, size string) (*harness.Harness, *harness.Storage, string) {
	t.Helper()
	t.Parallel()
	h := harness.New(t)
	storage := withCache(h)
	h.DaemonAs(harness.CacheRole(), "DRONE_CACHE_SIZE="+size)
	return h, storage, h.ServeRegistry("builder", registryPassword)
}

// buildWithLayers waits for the claim too, so that the next build gets the same one.
func buildWithLayers(t *testing.T, h *harness.Harness, body string, options ...dronetest.PushOption) *dronetest.Build {
	t.Helper()
	build := h.Build(body, append(options, dronetest.Secret("password", registryPassword))...)
	expectImageBuild(t, h, build, "success")
	h.WaitClean()
	return build
}

// stamp makes a layer that differs each time that it is really built.
const stamp = "RUN echo stamp-$(cat /proc/sys/kernel/random/uuid) >/stamp\n"

var stampLine = regexp.MustCompile(`stamp-[0-9a-f-]{36}`)

func stampOf(t *testing.T, build *dronetest.Build, step string) string {
	t.Helper()
	found := stampLine.FindString(build.Log(step))
	if found == "" {
		t.Fatalf("step %s shows no stamp:\n%s", step, build.Log(step))
	}
	return found
}

// filesWith lists the files of the only claim that match a pattern.
func filesWith(h *harness.Harness, storage *harness.Storage, pattern string) string {
	h.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: search}, spec: {restartPolicy: Never,
  volumes: [{name: claim, persistentVolumeClaim: {claimName: %s}}],
  containers: [{name: search, image: alpine, volumeMounts: [{name: claim, mountPath: /claim}],
    command: [sh, -c, 'find /claim -type f -links 1 -exec grep -lE "%s" {} + | sed "s|.*/||" | sort']}]}}`, storage.Claims()[0], pattern))
	h.Until("the search to end", func() bool { return h.Kubectl("get", "pod", "search", "-o", "jsonpath={.status.phase}") == "Succeeded" })
	defer h.Kubectl("delete", "pod", "search")
	return h.Kubectl("logs", "search")
}

// layeredPlugin takes the step's name, the registry, the base image and further settings.
const layeredPlugin = `
- name: %[1]s
  image: plugins/docker
  environment: {TOKEN: {from_secret: password}}
  settings: {registry: "%[2]s", repo: "%[2]s/unused", dry_run: true, insecure: true, daemon_retry_count: 100, pull_image: false,
    username: builder, password: {from_secret: password}, secrets_from_env: [token=TOKEN], build_args: ["BASE=%[2]s/%[3]s"], %[4]s}`

// narrowNetwork gives the pod the MTU of an overlay network.
const narrowNetwork = "\n- {name: overlay, image: 'docker:dind', privileged: true, commands: [ip link set eth0 mtu 1380]}"

func TestAnUnchangedPluginKeepsItsLayersAndNoSecret(t *testing.T) {
	h, storage, registry := withLayers(t, "64MiB")
	base := h.NewImage("library/alpine")
	plugin := func(name, settings string) string { return fmt.Sprintf(layeredPlugin, name, registry, base, settings) }
	dockerfile := dronetest.File("Dockerfile", "ARG BASE\nFROM $BASE\n"+stamp+"COPY source.txt /\nRUN yes large-file | head -c 8000000 >/large\n"+
		"RUN --mount=type=secret,id=token cat /stamp /source.txt /run/secrets/token && echo && echo mtu $(cat /sys/class/net/eth0/mtu)\n")
	source := func(text string) dronetest.PushOption { return dronetest.File("source.txt", text+" source\n") }

	first := buildWithLayers(t, h, "clone: {}\nsteps:"+narrowNetwork+plugin("build", ""), dockerfile, source("first"))
	h.Contains(first.Log("build"), "layer cache: cold", "mtu 1380")

	second := buildWithLayers(t, h, "clone: {}\nsteps:"+plugin("build", "")+plugin("afresh", "no_cache: true"), dockerfile, source("second"))
	h.Contains(second.Log("build"), "layer cache: warm", "second source", stampOf(t, first, "build"))
	if stampOf(t, second, "afresh") == stampOf(t, first, "build") {
		t.Error("no_cache has used a cached layer")
	}

	h.PushImage("lab/service", base)
	third := buildWithLayers(t, h, "clone: {}\nsteps:"+plugin("build", ""), dockerfile, source("third"))
	h.Contains(third.Log("build"), "layer cache: warm")
	h.Lacks(stampOf(t, third, "build"), stampOf(t, first, "build"), stampOf(t, second, "afresh"))

	// The brackets keep the secret out of the pod that searches.
	files := filesWith(h, storage, "opens-the-regi[s]try|^stamp-|^large-file$")
	if !regexp.MustCompile(`^(large\n){1,3}(stamp\n)+$`).MatchString(files) {
		t.Errorf("the claim should have some of the four builds' layers, and no file with the secret:\n%s", files)
	}
}

// layeredService takes the registry, the Dockerfile and a last command. The service is a detached step, so that it follows the first.
const layeredService = `
volumes: [{name: socket, temp: {}}]
steps:` + narrowNetwork + `
- {name: docker, image: "docker:dind", detach: true, privileged: true, command: [--insecure-registry, "%[1]s"], volumes: [{name: socket, path: /var/run}]}
- name: build
  image: docker:dind
  volumes: [{name: socket, path: /var/run}]
  environment: {PASSWORD: {from_secret: password}, FILE: %[2]q}
  commands:
  - until docker version >/dev/null 2>&1; do sleep 1; done
  - echo found $(docker ps -aq; docker images -aq; docker volume ls -q; docker network ls -qf type=custom) nothing
  - echo "$PASSWORD" | docker login --username builder --password-stdin %[1]s
  - echo "$FILE" | docker build --build-arg REGISTRY=%[1]s --tag app -
  - docker network create net
  - docker run --name left --network net --volume data:/data app cat /stamp /sys/class/net/eth0/mtu
  - %[3]s
`

func TestADockerInDockerServiceKeepsItsLayersAndNothingElse(t *testing.T) {
	h, _, registry := withLayers(t, "256MiB")
	build := func(last string) *dronetest.Build {
		built := buildWithLayers(t, h, fmt.Sprintf(layeredService, registry, dockerfileHead+stamp, last), dronetest.Trusted())
		h.HasLines(built.Log("build"), "found nothing", "1380")
		return built
	}
	first := build("docker run --detach --restart always app sleep 600")
	h.HasLines(build("docker ps").Log("build"), stampOf(t, first, "build"))
}

// fillingService takes the registry. Its client has the password only to fetch the base image.
const fillingService = `
clone: {}
volumes: [{name: socket, temp: {}}]
services:
- {name: docker, image: "docker:dind", privileged: true, command: [--insecure-registry, "%[1]s"],
  volumes: [{name: socket, path: /var/run}], ready: {command: docker version}}
steps:
- name: build
  image: docker:dind
  rerun: true
  volumes: [{name: socket, path: /var/run}]
  environment: {PASSWORD: {from_secret: password}}
  commands:
  - echo "$PASSWORD" | docker login --username builder --password-stdin %[1]s
  - docker build --build-arg BASE=%[1]s/library/alpine .
`

func TestADaemonThatFillsItsCacheLosesNoBuild(t *testing.T) {
	h, _, registry := withLayers(t, "32MiB")
	body := "clone: {}\nsteps:" + fmt.Sprintf(layeredPlugin, "build", registry, "library/alpine", "")
	// The room is sampled, and the pause stands for the time that the last tenth of a real claim takes to fill.
	dockerfile := dronetest.File("Dockerfile", "ARG BASE\nFROM $BASE\nRUN dd if=/dev/zero of=/large bs=1M count=40 || ! sleep 2\n")
	h.Contains(buildWithLayers(t, h, body, dockerfile).Log("build"), "No space left on device", "runs again without it")

	// A service overflows the warm cache, and then a fresh one.
	rerun := buildWithLayers(t, h, fmt.Sprintf(fillingService, registry), dockerfile)
	h.Contains(rerun.Log("clone"), "This is attempt 3", "needed more than the whole cache")
}
