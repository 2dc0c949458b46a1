//go:build e2e

package e2e

import (
	"slices"
	"testing"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

const withBothTypes = "DRONE_RUNNER_TYPES=kubernetes,docker"

const dockerDatabase = `kind: pipeline
type: docker
name: default
services:
- name: test_db
  image: postgres
  environment:
    POSTGRES_DB: shop
    POSTGRES_PASSWORD: {from_secret: password}
steps:
- name: test
  image: postgres
  mem_limit: 256m
  environment:
    PGPASSWORD: {from_secret: password}
  commands:
  - until pg_isready -q -h test_db; do sleep 1; done
  - psql -h test_db -U postgres -At -f query.sql shop
---
kind: pipeline
name: windows
platform: {os: windows}
steps: [{name: other, image: alpine, commands: [dir]}]
---
kind: pipeline
type: kubernetes
name: own
clone: {disable: true}
steps: [{name: own, image: alpine, commands: [echo of its own type]}]
`

func TestADockerPipelineWithADatabaseRunsBesideOneOfTheRunnersOwnType(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	keepGuessesSmall(h)
	h.Daemon(withBothTypes)
	build := h.Push(dockerDatabase, dronetest.Secret("password", "opens-the-database"), dronetest.File("query.sql", "SELECT current_database(), 6 * 7;\n"))

	stages := build.WaitUntil("the stages for Linux to end", func(b *drone.Build) bool { return b.Stages[0].Stopped != 0 && b.Stages[2].Stopped != 0 }).Stages
	if stages[0].Status != drone.StatusPassing || stages[2].Status != drone.StatusPassing || stages[1].Machine != "" {
		t.Errorf("the stages are %+v, %+v and %+v", stages[0], stages[1], stages[2])
	}
	h.HasLines(build.Log("test"), "shop|42")
	h.Contains(harness.Notes(build.Log("clone")), "256MiB")
	build.Cancel()
}

const dockerSocket = `kind: pipeline
name: default
workspace: {base: /go, path: src/app}
volumes:
- {name: docker, host: {path: /var/run/docker.sock}}
services:
- {name: web, image: lab/service, ready: {port: 8080}}
steps:
- name: build
  image: docker:dind
  volumes: [{name: docker, path: /var/run/docker.sock}]
  commands:
  - cp /bin/busybox . && docker build -t app .
- name: try
  image: docker:dind
  user: 1000
  volumes: [{name: docker, path: /run/docker.sock}]
  commands:
  - docker run --rm -v "$PWD:/work" app /busybox cp /source.txt /work/copy.txt && cat copy.txt
  - docker run --rm --network $DRONE_DOCKER_NETWORK_ID app /busybox sh -c '/busybox wget -qO- web:8080; /busybox cat /proc/self/uid_map'
  - docker run -d -p 9000:80 app /busybox sh -c 'echo published > /port.txt; exec /busybox httpd -f -h /'
  - for try in $(seq 30); do wget -qO- 127.0.0.1:9000/port.txt && break; sleep 1; done
  - "! netstat -ltn | grep :237[56]"
`

func TestADockerPipelineBuildsAnImageThroughTheSocketOfItsOwnDaemon(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	keepGuessesSmall(h)
	h.Daemon(withBothTypes)
	build := h.Push(dockerSocket, dronetest.Trusted(), dronetest.File("source.txt", "from the commit\n"),
		dronetest.File("Dockerfile", "FROM scratch\nCOPY busybox source.txt /\n"))

	expectImageBuild(t, h, build, "success")
	h.ExpectSteps(build, "clone: success", "web: success", "build: success", "try: success", plan.SocketStep+": success")
	h.HasLines(build.Log("try"), "from the commit", "hello-from-service", "published")
	h.Contains(harness.Notes(build.Log("build")), "stage's own")
	pod := h.Pod(build)
	expectConfined(t, pod, harness.Printed(build.Log("try")))
	if slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil }) {
		t.Errorf("the pod has a volume of the node: %+v", pod.Spec.Volumes)
	}
}
