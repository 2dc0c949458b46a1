package compiler_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/trust"
)

const dockerPlugin = "steps: [{name: a, image: plugins/docker}]"

// privilegesOf reads those of the step "a" from its pod, which must have a user namespace if the step is confined, and only then.
func privilegesOf(t *testing.T, in compiler.Input) trust.Privileges {
	t.Helper()
	p := compile(t, in)
	_, c := find(t, p, "a")
	context := ptr.Deref(c.SecurityContext, corev1.SecurityContext{})
	confined := context.Capabilities != nil && slices.Contains(context.Capabilities.Add, "SYS_ADMIN")
	equal(t, "a user namespace", !ptr.Deref(p.Pod.Spec.HostUsers, true), confined)
	switch {
	case ptr.Deref(context.Privileged, false):
		return trust.Privileged
	case confined:
		return trust.Confined
	}
	return trust.Unprivileged
}

func TestOnlyTheOperatorGivesRootOnTheNodeAndOnlyAPolicyToAFork(t *testing.T) {
	const none, confined, root = trust.Unprivileged, trust.Confined, trust.Privileged
	unset := func(compiler.Input) {}
	builtins := func(on bool) func(compiler.Input) {
		return func(in compiler.Input) { in.Config.Runner.PrivilegedBuiltins = &on }
	}
	listed := func(in compiler.Input) { in.Config.Runner.PrivilegedImages = config.List{"example.com/builder"} }
	byDefault := func(in compiler.Input) { setControl(t, in, "security_context", "{privileged: true}") }
	byPolicy := func(in compiler.Input) { setPolicy(t, in, "security_context: {privileged: true}") }
	for _, c := range []struct {
		step                     string
		operator                 func(compiler.Input)
		trusted, untrusted, fork trust.Privileges
	}{
		{"image: plugins/docker", unset, root, confined, confined},
		{"image: plugins/ecr:21", unset, root, confined, confined},
		{"image: plugins/docker, environment: {PATH: /bin}", unset, none, confined, confined},
		{"image: plugins/docker, commands: [docker info]", unset, none, none, none},
		{"image: plugins/docker, settings: {daemon_off: true}", unset, root, none, none},
		{"image: plugins/docker, environment: {DOCKER_HOST: 'tcp://builder:2375'}", unset, none, none, none},
		{"image: docker:dind", unset, none, none, none},
		{"image: docker:dind, privileged: true", unset, root, confined, confined},
		{"image: mirror.example.com/library/docker:28, privileged: true, commands: [dockerd]", unset, root, confined, confined},
		{"image: example.com/tools:2-dind, privileged: true", unset, root, confined, confined},
		{"image: plugins/docker", builtins(true), root, root, confined},
		{"image: docker:dind, privileged: true", builtins(true), root, confined, confined},
		{"image: plugins/docker", builtins(false), none, none, none},
		{"image: example.com/builder", listed, root, root, confined},
		{"image: example.com/builder, privileged: true, commands: [id]", listed, root, confined, confined},
		{"image: alpine", byDefault, root, root, none},
		{"image: plugins/docker", byDefault, root, root, confined},
		{"image: plugins/docker", byPolicy, root, root, root},
	} {
		in := input(t, "steps: [{name: a, "+c.step+"}]")
		c.operator(in)
		equal(t, c.step+" when untrusted", privilegesOf(t, in), c.untrusted)
		in.Repo.Trusted = true
		equal(t, c.step+" when trusted", privilegesOf(t, in), c.trusted)
		in.Build.Event, in.Build.Fork = "pull_request", "stranger/Hello.World"
		equal(t, c.step+" from a fork", privilegesOf(t, in), c.fork)
	}
}

func TestAForksSignedPipelineIsPrivilegedOnlyWhereItSaysSo(t *testing.T) {
	for step, want := range map[string]trust.Privileges{"image: plugins/docker": trust.Confined, "image: plugins/docker, privileged: true": trust.Privileged} {
		in := input(t, "steps: [{name: a, "+step+"}]")
		in.Repo.Trusted, in.Repo.Protected = true, true
		in.Build.Event, in.Build.Fork = "pull_request", "stranger/Hello.World"
		equal(t, step, privilegesOf(t, in), want)
	}
}

func TestOnlyTheBuilderOfAConfinedPodHasCapabilities(t *testing.T) {
	p := compile(t, input(t, "steps: [{name: test, image: alpine, commands: [ls]}, {name: a, image: plugins/docker}]"))
	for _, name := range []string{"clone", "test"} {
		_, c := find(t, p, name)
		equal(t, name, c.SecurityContext, nil)
	}
	equal(t, "counted as privileged", p.Sizes.Steps[2].Privileged, false)
}

func TestAPatchCannotTakeAConfinedPodOutOfItsUserNamespace(t *testing.T) {
	for _, value := range []string{"true", "null"} {
		in := input(t, dockerPlugin)
		setPolicy(t, in, "patch: {spec: {hostUsers: "+value+"}}")
		equal(t, "hostUsers: "+value, privilegesOf(t, in), trust.Confined)
	}
}

func TestAConfinedStepGetsNoHostVolumeThatShouldStayReadOnly(t *testing.T) {
	in := input(t, dockerPlugin)
	in.Config.Runner.Volumes = config.Map{"/etc/ssl/certs": "/certs:ro", "/scratch": "/scratch"}
	p := compile(t, in)
	mounts := func(name, dir string) bool {
		_, c := find(t, p, name)
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == dir })
	}
	equal(t, "mounts", []bool{mounts("clone", "/certs"), mounts("a", "/certs"), mounts("a", "/scratch")}, []bool{true, false, true})
	mentions(t, p.Steps[1].Warnings, "/certs is not mounted", "DRONE_RUNNER_VOLUMES", "ConfigMap")
}

func TestAConfinedStepGetsNoReadOnlyVolumeThatOutlivesItsPodByItsName(t *testing.T) {
	for _, c := range []struct {
		source           string
		readOnly, wanted bool
	}{
		{"hostPath: {path: /etc/ssl/certs}", true, false},
		{"persistentVolumeClaim: {claimName: certs}", true, false},
		{"persistentVolumeClaim: {claimName: certs, readOnly: true}", false, false},
		{"persistentVolumeClaim: {claimName: certs}", false, true},
		{"configMap: {name: certs}", true, true},
	} {
		in := input(t, "steps: [{name: a, image: 'docker:dind', privileged: true}]")
		setPolicy(t, in, fmt.Sprintf(`patch:
  spec:
    volumes: [{name: certs, %s}]
    containers: [{name: a, volumeMounts: [{name: certs, mountPath: /certs, readOnly: %t}]}]`, c.source, c.readOnly))
		step, container := find(t, compile(t, in), "a")
		equal(t, fmt.Sprint(c), slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == "certs" }), c.wanted)
		if !c.wanted {
			mentions(t, step.Warnings, "/certs", "is not mounted")
		}
	}
}

func TestThePatchThatTheManualGivesBringsACertificateToAnyConfinedStep(t *testing.T) {
	const dir = "/etc/docker/certs.d/registry.example.com"
	in := input(t, dockerPlugin)
	in.Config.Runner.Volumes = config.Map{"/etc/registry-ca": dir + ":ro"}
	setPolicy(t, in, "patch: {spec: {volumes: [{name: runner-1, hostPath: null, configMap: {name: registry-ca}}]}}")
	p := compile(t, in)
	step, c := find(t, p, "a")
	equal(t, "mounted", slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == "runner-1" && m.MountPath == dir }), true)
	volume := p.Pod.Spec.Volumes[slices.IndexFunc(p.Pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == "runner-1" })]
	equal(t, "its source", volume.VolumeSource, corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "registry-ca"}}})
	equal(t, "warnings", step.Warnings, nil)
}

func TestDockerInDockerIsRefusedWhereItCannotBeConfined(t *testing.T) {
	const dind = "services:\n- name: docker\n  image: docker:dind\n  privileged: true\n"
	in := input(t, dind+oneStep)
	in.Config.Runner.PrivilegedBuiltins = new(false)
	refused(t, in, ".drone.yml:6", "DRONE_RUNNER_PRIVILEGED_BUILTINS")

	refused(t, input(t, dind+oneStep+"platform: {os: windows}"), "Windows has no user namespaces")

	in = input(t, dind+dockerPlugin)
	in.Config.Runner.PrivilegedBuiltins = new(true)
	refused(t, in, ".drone.yml:5", `cannot share a pod with the privileged step "a"`)

	in = pullFrom(t, aFork, dind+dockerPlugin)
	in.Repo.Trusted, in.Repo.Protected = true, true
	refused(t, in, `cannot share a pod with the privileged step "docker"`, "give it privileged: true")
}

func TestAPluginIsPrivilegedOnlyWhereThePipelineCannotSteerIt(t *testing.T) {
	for _, c := range []struct {
		pipeline, step string
		want           bool
	}{
		{"", "image: plugins/docker:20", true},
		{"", "image: docker.io/plugins/ecr, environment: {REGION: eu}", true},
		{"", "image: example.com/builder:1", true},
		{"workspace: {path: /usr/src/app}", "image: plugins/docker", true},
		{"workspace: {path: /var/lib/docker/containers}", "image: plugins/docker", false},
		{"", "image: example.com/plugins/docker", false},
		{"", "image: plugins/docker, commands: [id]", false},
		{"", "image: plugins/docker, command: [id]", false},
		{"", "image: plugins/docker, entrypoint: [id]", false},
		{"", "image: plugins/docker, detach: true, ready: {command: id}", false},
		{"", "image: plugins/docker, volumes: [{name: v, path: /v}]", false},
		{"", "image: plugins/docker, environment: {PATH: /drone/src}", false},
		{"", "image: plugins/docker, environment: {LD_PRELOAD: {from_secret: x}}", false},
		{"environment: {BASH_ENV: /drone/src/x}", "image: plugins/docker", false},
		{"", "image: plugins/docker, settings: {env_file: .env}", false},
		{"", "image: plugins/docker, settings: {Env_File: {from_secret: x}}", false},
		{"", "image: plugins/gcr, environment: {PLUGIN_ENV_FILE: .env}", false},
		{"environment: {PLUGIN_ENV_FILE: .env}", "image: plugins/docker", false},
		{"", "image: plugins/docker, environment: {DOCKER_CONFIG: /drone/src}", false},
		{"", "image: example.com/builder, environment: {DOCKER_CONFIG: /drone/src}", false},
		{"metadata: {annotations: {PATH: /drone/src}}", "image: example.com/builder", false},
		{"metadata: {annotations: {team: a}}", "image: example.com/builder", true},
		{"environment: {XDG_CONFIG_HOME: /drone/src}", "image: plugins/docker", false},
		{"environment: {XDG_CACHE_HOME: /drone/src/.cache}", "image: plugins/docker", true},
		{"", "image: plugins/docker, environment: {GIT_CONFIG_COUNT: 1}", false},
		{"", "image: plugins/ecr, environment: {AWS_CONFIG_FILE: aws}", false},
		{"", "image: plugins/docker, environment: {DOCKER_BUILDKIT: 1, DOCKER_USERNAME: me, GIT_COMMIT: a}", true},
		{"", "image: plugins/docker, settings: {config: {auths: {}, credsStore: ecr-login}}", true},
		{"", "image: plugins/docker, settings: {config: {cliPluginsExtraDirs: [/drone/src]}}", false},
		{"", "image: plugins/docker, settings: {config: {from_secret: helpers}}", false},
		{"", "image: plugins/docker, settings: {storage_path: /drone/docker}", true},
		{"", "image: plugins/docker, settings: {storage_path: /drone/src/data}", false},
		{"", "image: plugins/docker, settings: {storage_path: data}", false},
		{"workspace: {path: /tmp/data/containers}", "image: plugins/docker, settings: {storage_path: /tmp/data}", false},
		{"workspace: {path: /usr/local}", "image: plugins/docker", false},
		{"workspace: {path: /lib}", "image: plugins/docker", false},
	} {
		in := input(t, c.pipeline+"\nsteps: [{name: a, "+c.step+"}]")
		in.Config.Runner.PrivilegedBuiltins, in.Config.Runner.PrivilegedImages = new(true), config.List{"example.com/builder"}
		in.Secrets = map[string]compiler.Secret{"helpers": {Value: `{"credHelpers": {"example.com": "x/../helper"}}`}}
		granted, _ := privileges(t, in)
		equal(t, c.pipeline+" "+c.step, granted, c.want)
	}
}

// privileges tells whether the step "a" is privileged, and gives its warnings.
func privileges(t *testing.T, in compiler.Input) (bool, []string) {
	t.Helper()
	s, c := find(t, compile(t, in), "a")
	return c.SecurityContext != nil && c.SecurityContext.Privileged != nil && *c.SecurityContext.Privileged, s.Warnings
}

func TestAPluginThatLosesItsPrivilegesIsToldWhy(t *testing.T) {
	for reason, arrange := range map[string]func(compiler.Input){
		"DRONE_RUNNER_PRIVILEGED_BUILTINS": func(in compiler.Input) { in.Config.Runner.PrivilegedBuiltins = new(false) },
		"the security context":             func(in compiler.Input) { setControl(t, in, "security_context", "{privileged: false}") },
		"operator has set forbids it":      func(in compiler.Input) { setPolicy(t, in, "security_context: {allowPrivilegeEscalation: false}") },
	} {
		in := input(t, "steps: [{name: a, image: plugins/docker}]")
		arrange(in)
		granted, warnings := privileges(t, in)
		equal(t, reason, granted, false)
		mentions(t, warnings, "plugins/docker is not privileged here", reason)

		in.Config.Runner.PrivilegedImages = config.List{"docker.io/plugins/docker:20"}
		granted, _ = privileges(t, in)
		equal(t, reason+", but listed by name", granted, true)
	}
}

func TestOnlyATrustedRepositorysPrivilegedPluginMayLoadVariables(t *testing.T) {
	in := input(t, "steps: [{name: a, image: plugins/docker, settings: {env_file: .env}}]")
	in.Config.Runner.PrivilegedBuiltins = new(true)
	equal(t, "untrusted", privilegesOf(t, in), trust.Confined)
	_, warnings := privileges(t, in)
	mentions(t, warnings, "runs in a user namespace", "because of its setting env_file")

	in.Repo.Trusted = true
	equal(t, "trusted", privilegesOf(t, in), trust.Privileged)

	in = input(t, "steps: [{name: a, image: plugins/docker}]")
	in.Config.Runner.PrivilegedBuiltins, in.Build.Params = new(true), map[string]string{"PLUGIN_ENV_FILE": ".env"}
	equal(t, "with a build parameter", privilegesOf(t, in), trust.Confined)

	in = input(t, "steps: [{name: a, image: plugins/docker, environment: {PATH: /drone/src}}]")
	in.Repo.Trusted = true
	_, warnings = privileges(t, in)
	mentions(t, warnings, "because its environment has PATH")
}

func TestAConfinedStepCannotBeRestricted(t *testing.T) {
	in := input(t, dockerPlugin)
	in.Config.Pod.Security = config.Restricted
	refused(t, in, `step "a": plugins/docker needs capabilities`, "DRONE_POD_SECURITY=restricted")
}

func TestAPluginNeedsNoUserNamespaceWhoeverNamesItsDaemon(t *testing.T) {
	const host = "tcp://builder:2375"
	equal(t, "the pipeline", privilegesOf(t, input(t, "environment: {DOCKER_HOST: '"+host+"'}\n"+dockerPlugin)), trust.Unprivileged)

	in := input(t, dockerPlugin)
	in.Config.Runner.Environ = config.Map{"DOCKER_HOST": host}
	equal(t, "the runner", privilegesOf(t, in), trust.Unprivileged)

	in = input(t, dockerPlugin)
	in.Variables = []compiler.Variable{{Name: "PLUGIN_DAEMON_OFF", Value: "true"}}
	equal(t, "the extension", privilegesOf(t, in), trust.Unprivileged)

	in = input(t, "environment: {DOCKER_HOST: '"+host+"'}\nsteps: [{name: a, image: plugins/docker, environment: {DOCKER_HOST: ''}}]")
	equal(t, "overridden by the step", privilegesOf(t, in), trust.Confined)
}
