package compiler_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

const (
	socketVolume = "volumes: [{name: sock, host: {path: /var/run/docker.sock}}]\n"
	socketMount  = "volumes: [{name: sock, path: /var/run/docker.sock}]"
	socketStep   = "- {name: build, image: docker, commands: [docker build .], " + socketMount + "}\n"
)

func expectSocket(t *testing.T, p *plan.Plan, step, path string) {
	t.Helper()
	if mount, source := mountedAt(t, p, step, path); mount.SubPath != "docker.sock" || source.EmptyDir == nil {
		t.Errorf("%s has %+v of %+v at %s", step, mount, source, path)
	}
	if slices.ContainsFunc(p.Pod.Spec.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil }) {
		t.Errorf("the pod has a volume of the node: %+v", p.Pod.Spec.Volumes)
	}
}

func TestEachSpellingOfTheHostsSocketLeadsToTheStagesOwnDaemon(t *testing.T) {
	for _, c := range []struct{ host, mount, want string }{
		{"/var/run/docker.sock", "/var/run/docker.sock", "/var/run/docker.sock"},
		{"/run/docker.sock", "/var/run/docker.sock:ro", "/var/run/docker.sock"},
		{"//var/run/docker.sock/", "/tmp/d.sock", "/tmp/d.sock"},
		{"/run/user/1000/docker.sock", "/run/docker.sock", "/run/docker.sock"},
		{"/var/run/", "/var/run", "/var/run/docker.sock"},
		{"/run", "/host/", "/host/docker.sock"},
	} {
		body := fmt.Sprintf("volumes: [{name: sock, host: {path: %q}}]\nsteps: [{name: build, image: docker, commands: [make], volumes: [{name: sock, path: %q}]}]", c.host, c.mount)
		p := compile(t, dialectInput(t, body))
		expectSocket(t, p, "build", c.want)
		step, _ := find(t, p, "build")
		mentions(t, step.Warnings, c.want, "stage's own")
	}

	in := dialectInput(t, oneStep)
	in.Config.Runner.Volumes = config.Map{"/var/run/docker.sock": "/var/run/docker.sock"}
	expectSocket(t, compile(t, in), "test", "/var/run/docker.sock")
}

func TestAKubernetesPipelineKeepsTheNodesSocket(t *testing.T) {
	in := input(t, socketVolume+"steps:\n"+socketStep)
	in.Repo.Trusted = true
	p := compile(t, in)
	_, source := mountedAt(t, p, "build", "/var/run/docker.sock")
	equal(t, "the volume", source, corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/run/docker.sock"}})
	equal(t, "the number of steps", len(p.Steps), 2)
}

func TestOnlyTheStepsWithTheSocketWaitForItsDaemonWhichComesLast(t *testing.T) {
	p := compile(t, dialectInput(t, socketVolume+"workspace: {base: /go, path: src/app}\nservices: [{name: proxy, image: traefik, "+socketMount+"}]\n"+
		"steps:\n- {name: test, image: alpine, commands: [ls]}\n"+socketStep))
	after := map[string][]int{}
	for _, s := range p.Steps {
		after[fmt.Sprint(s.Number, " ", s.Name)] = s.After
	}
	equal(t, "the order", after, map[string][]int{"1 clone": nil, "2 proxy": {1, 5}, "3 test": {2}, "4 build": {2, 3, 5}, "5 Docker daemon": {1}})

	daemon, container := find(t, p, plan.SocketStep)
	if !daemon.Detached || daemon.ReadyWithin == 0 || daemon.When != plan.Always || container.Args[0] != "dockerd" {
		t.Errorf("the daemon is %+v, with %q", daemon, container.Args)
	}
	mount, _ := mountedAt(t, p, plan.SocketStep, "/go")
	equal(t, "the daemon's workspace", mount.Name, "workspace")
	build, _ := find(t, p, "build")
	equal(t, "the start of a step whose socket has yet to be made", build.Start, plan.Start{Late: true})
}

func TestNoDaemonRunsForAStepThatDoesNot(t *testing.T) {
	p := compile(t, dialectInput(t, socketVolume+"steps:\n- {name: build, image: docker, when: {event: tag}, "+socketMount+"}\n"))
	if len(p.Steps) != 1 || p.Pod.Spec.HostUsers != nil || len(p.Pod.Spec.InitContainers) > 0 {
		t.Errorf("the pod is %+v", p.Pod.Spec)
	}
}

func TestTheSocketsDaemonIsRootOnlyBesideATrustedRepositorysPrivilegedStep(t *testing.T) {
	const (
		plugin           = "- {name: publish, image: plugins/docker}\n"
		pluginWithSocket = "- {name: publish, image: plugins/docker, " + socketMount + "}\n"
	)
	for _, c := range []struct {
		steps                string
		trusted              bool
		confined, privileged []string
	}{
		{socketStep, true, []string{"docker-daemon"}, nil},
		{socketStep, false, []string{"docker-daemon"}, nil},
		{pluginWithSocket, true, []string{"docker-daemon"}, nil},
		{socketStep + plugin, false, []string{"publish", "docker-daemon"}, nil},
		{socketStep + plugin, true, nil, []string{"publish", "docker-daemon"}},
	} {
		in := dialectInput(t, socketVolume+"steps:\n"+c.steps)
		in.Repo.Trusted = c.trusted
		pod := compile(t, in).Pod
		var confined, privileged []string
		for _, container := range plan.ConfinedContainers(pod) {
			confined = append(confined, container.Name)
		}
		for _, container := range pod.Spec.Containers {
			if plan.IsPrivileged(container) {
				privileged = append(privileged, container.Name)
			}
		}
		equal(t, fmt.Sprint(c), [][]string{confined, privileged}, [][]string{c.confined, c.privileged})
		equal(t, "a user namespace", pod.Spec.HostUsers != nil, confined != nil)
	}

	in := dialectInput(t, socketVolume+"steps:\n"+socketStep+plugin)
	in.Repo.Trusted, in.Config.Runner.PrivilegedBuiltins = false, new(true)
	refused(t, in, ".drone.yml:4", "docker.sock", `privileged step "publish"`)
	in.Config.Runner.PrivilegedBuiltins = new(false)
	refused(t, in, ".drone.yml:4", "DRONE_RUNNER_PRIVILEGED_BUILTINS", "privileged: true")
}

func TestWhatOnlyTheHostsDaemonCanDoIsRefused(t *testing.T) {
	for _, c := range []struct{ commands, later, words string }{
		{"docker rm -f web || true, docker run -d --name web app", "", "leaves a container running"},
		{"docker compose up -d, docker image prune -f || true", "- {name: tell, image: plugins/slack}", "leaves a container running"},
		{"docker run -d --restart always app", "- {name: check, image: alpine, commands: [wget web]}", "leaves a container running"},
		{"docker compose up -d", "- {name: check, image: alpine, commands: [wget web]}", ""},
		{"docker run -d --name web app, docker exec web test", "", ""},
		{"docker compose up -d", "- {name: check, image: cypress/included}", ""},
		{"docker compose up -d", "- {name: tell, image: a/telegram, settings: {to: us}}", "leaves a container running"},
		{"docker compose up -d", "- {name: tell, image: alpine, commands: [wget chat], when: {status: failure}}", "leaves a container running"},
		{"'export DOCKER_HOST=ssh://web', docker compose up -d", "", ""},
		{"'DOCKER_HOST=$WEB docker run -d --restart always app'", "", ""},
		{"docker context use web, docker compose up -d", "", ""},
		{"'docker-compose -H ssh://web up -d'", "", ""},
		{"'DOCKER_HOST=ssh://web docker ps', docker compose up -d", "", "leaves a container running"},
		{"'export DOCKER_HOST=unix:///var/run/docker.sock', docker compose up -d", "", "leaves a container running"},
		{"docker build -t tools .", "- {name: use, image: 'tools:latest', pull: if-not-exists}", `.drone.yml:5: step "use": image: no node can get tools:latest`},
		{"'docker build -t tools:1 .'", "- {name: use, image: 'tools:1'}", "no node can get tools:1"},
		{"'docker build -t a/tools:1 .'", "- {name: use, image: 'a/tools:1', pull: always}", ""},
		{"docker build -t a/tools .", "- {name: use, image: a/tools}", ""},
		{"make image", "- {name: use, image: docker, pull: never}", ""},
		{"make image", "- {name: use, image: tools, pull: never}", "no node can get tools"},
		{"docker build -t a/tools ., docker push a/tools", "- {name: use, image: a/tools, pull: if-not-exists}", ""},
		{"make", "- {name: Docker daemon, image: alpine}", "choose another"},
	} {
		in := dialectInput(t, fmt.Sprintf("%ssteps:\n- {name: build, image: docker, commands: [%s], %s}\n%s", socketVolume, c.commands, socketMount, c.later))
		if c.words == "" {
			compile(t, in)
		} else {
			refused(t, in, c.words)
		}
	}
}

func TestOnlyAVariableThatNamesAnotherDaemonLetsAStepDeploy(t *testing.T) {
	for variable, isLocal := range map[string]bool{
		"DOCKER_HOST: 'unix:///var/run/docker.sock'": true,
		"DOCKER_HOST: 'ssh://web'":                   false,
		"DOCKER_HOST: {from_secret: web}":            false,
		"DOCKER_CONTEXT: web":                        false,
	} {
		in := dialectInput(t, fmt.Sprintf("%ssteps:\n- {name: deploy, image: docker, environment: {%s}, commands: [docker compose up -d], %s}", socketVolume, variable, socketMount))
		if isLocal {
			refused(t, in, "leaves a container running")
		} else {
			compile(t, in)
		}
	}
}

func TestTheClientsVariablesDoNotReachTheSocketsDaemon(t *testing.T) {
	p := compile(t, dialectInput(t, socketVolume+"environment: {DOCKER_TLS_VERIFY: '1', DOCKER_HOST: 'tcp://web:2376'}\nsteps:\n"+socketStep))
	_, daemon := find(t, p, plan.SocketStep)
	for _, want := range []corev1.EnvVar{{Name: "DOCKER_TLS_VERIFY"}, {Name: "DOCKER_HOST", Value: "unix:///run/drone-docker/docker.sock"}} {
		if !slices.Contains(daemon.Env, want) {
			t.Errorf("the daemon lacks %+v, and has %+v", want, daemon.Env)
		}
	}
}
