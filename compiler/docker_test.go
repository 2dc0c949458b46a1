package compiler_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// dialectInput is input for a trusted repository's pipeline that has no type. The body begins on line 2.
func dialectInput(t *testing.T, body string) compiler.Input {
	t.Helper()
	file, err := pipeline.Read(".drone.yml", []byte("kind: pipeline\n"+body), nil, pipeline.Docker)
	if err != nil {
		t.Fatal(err)
	}
	in := input(t, oneStep)
	in.Repo.Trusted = true
	in.Pipeline, err = file.Lookup("default")
	if err != nil {
		t.Fatal(err)
	}
	if err := in.Pipeline.Lint(); err != nil {
		t.Fatal(err)
	}
	return in
}

// mountedAt returns a step's mount at a path with its volume, or zero values.
func mountedAt(t *testing.T, p *plan.Plan, step, path string) (corev1.VolumeMount, corev1.VolumeSource) {
	t.Helper()
	_, c := find(t, p, step)
	for _, m := range c.VolumeMounts {
		if m.MountPath == path {
			return m, p.Pod.Spec.Volumes[slices.IndexFunc(p.Pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == m.Name })].VolumeSource
		}
	}
	return corev1.VolumeMount{}, corev1.VolumeSource{}
}

func TestADockerWorkspaceIsSharedAtItsBaseAndHasTheSourceAtItsPath(t *testing.T) {
	for workspace, want := range map[string][3]string{
		"{}":                           {"/drone/src", "", "/drone/src"},
		"{base: /go, path: src/a.b/c}": {"/go", "src/a.b/c", "/go/src/a.b/c"},
		"{base: /go}":                  {"/go", "", "/go"},
		"{path: /app}":                 {"/app", "", "/app"},
		"{path: app}":                  {"/drone/src", "app", "/drone/src/app"},
		"{base: /mnt, path: app}":      {"/drone/src", "", "/drone/src"},
	} {
		p := compile(t, dialectInput(t, "workspace: "+workspace+"\nsteps: [{name: plugin, image: a}]"))
		for _, name := range []string{"clone", "plugin"} {
			_, c := find(t, p, name)
			env := environment(t, p, name)
			mount, _ := mountedAt(t, p, name, want[0])
			equal(t, workspace+": variables", [3]string{env["DRONE_WORKSPACE_BASE"], env["DRONE_WORKSPACE_PATH"], env["DRONE_WORKSPACE"]}, want)
			equal(t, workspace+": volume and directory", []string{mount.Name, c.WorkingDir}, []string{"workspace", want[2]})
		}
	}
}

func TestAnIsolatedCloneStepStillClonesToTheDockerWorkspacesPath(t *testing.T) {
	in := dialectInput(t, "workspace: {base: /go, path: src/a}\nservices: [{name: git_server, image: a}]\n"+oneStep)
	in.Repo.Trusted, in.Config.Runner.NetrcCloneOnly, in.Netrc = false, true, &drone.Netrc{Machine: "git_server", Password: "token"}
	p := compile(t, in)
	_, c := find(t, p, "clone")
	workspace, _ := mountedAt(t, p, "clone", "/drone/src")
	hosts, _ := mountedAt(t, p, "clone", "/etc/hosts")
	equal(t, "the clone step", []string{workspace.Name, c.WorkingDir, environment(t, p, "clone")["DRONE_WORKSPACE"], hosts.Name},
		[]string{"workspace", "/drone/src/src/a", "/drone/src/src/a", ""})
}

func TestADockerPipelineLeavesEmptyVariablesUnset(t *testing.T) {
	env := environment(t, compile(t, dialectInput(t, `environment: {SHARED: "", HIDDEN: a}
steps: [{name: a, image: a, settings: {tags: ""}, environment: {OWN: "", HIDDEN: "", MISSING: {from_secret: b}}}]`)), "a")
	maps.DeleteFunc(env, func(_, value string) bool { return value != "" })
	equal(t, "the empty variables", env, map[string]string{"HIDDEN": "", "MISSING": ""})
}

func TestADockerEntrypointStartsWithNoShell(t *testing.T) {
	const step = `steps: [{name: a, image: a, entrypoint: [/a$b, -c], command: ["'a' $(B)", ""]}]`
	_, first := find(t, compile(t, dialectInput(t, "clone: {disable: true}\n"+step)), "a")
	equal(t, "a first step", [][]string{first.Command, first.Args}, [][]string{{"/a$$b", "-c"}, {"'a' $$(B)", ""}})

	for platform, idle := range map[string]string{"": "/bin/sh", "platform: {os: windows}\n": "powershell"} {
		p := compile(t, dialectInput(t, platform+step))
		_, c := find(t, p, "a")
		variable, annotations, key := c.Env[len(c.Env)-1], p.Pod.Annotations, plan.ProgramAnnotation("a")
		equal(t, "a later step", c.Command, []string{"$(" + variable.Name + ")", "-c"})
		equal(t, "its variable", variable.ValueFrom.FieldRef.FieldPath, "metadata.annotations['"+key+"']")
		equal(t, "before its turn", annotations[key], idle)
		plan.Bind(annotations, "a")
		equal(t, "at its turn", annotations[key], "/a$b")
		plan.Unbind(annotations, "a")
		equal(t, "at its timeout", annotations[key], idle)
	}
}

func TestADockerPipelineRunsOnLinuxAndAmd64UnlessItSaysOtherwise(t *testing.T) {
	for platform, arch := range map[string]string{"": "amd64", "platform: {arch: arm64}\n": "arm64"} {
		equal(t, platform, compile(t, dialectInput(t, platform+oneStep)).Pod.Spec.NodeSelector, map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: arch})
	}
}

func TestEachDockerStepHasItsOwnVolumesInMemory(t *testing.T) {
	p := compile(t, dialectInput(t, `volumes: [{name: ram, temp: {medium: memory, size_limit: 1g}}, {name: certs, host: {path: /etc/ssl}}]
steps:
- {name: a, image: a, shm_size: 256m, mem_limit: 2g, volumes: [{name: ram, path: /ram}, {name: certs, path: "/certs:ro"}]}
- {name: b, image: a, volumes: [{name: ram, path: /ram}, {name: certs, path: /certs}]}`))
	first, _ := mountedAt(t, p, "a", "/ram")
	second, copied := mountedAt(t, p, "b", "/ram")
	if first.Name == second.Name {
		t.Errorf("both steps have the volume %s", first.Name)
	}
	_, shm := mountedAt(t, p, "a", "/dev/shm")
	_, a := find(t, p, "a")
	equal(t, "sizes", []int64{copied.EmptyDir.SizeLimit.Value(), shm.EmptyDir.SizeLimit.Value(), a.Resources.Limits.Memory().Value()}, []int64{1 << 30, 256 << 20, 2 << 30})
	equal(t, "media", []corev1.StorageMedium{copied.EmptyDir.Medium, shm.EmptyDir.Medium}, []corev1.StorageMedium{"Memory", "Memory"})
	other, _ := mountedAt(t, p, "b", "/dev/shm")
	equal(t, "the other step's /dev/shm", other.Name, "")
	readOnly, _ := mountedAt(t, p, "a", "/certs")
	writable, _ := mountedAt(t, p, "b", "/certs")
	equal(t, "read-only", []bool{readOnly.ReadOnly, writable.ReadOnly}, []bool{true, false})
}

func TestOnlyStepsThatNeedThemGetResolverFiles(t *testing.T) {
	plain := compile(t, dialectInput(t, "services: [{name: db, image: a}]\n"+oneStep))
	equal(t, "init containers for a name that Kubernetes takes", plain.Pod.Spec.InitContainers, nil)

	in := dialectInput(t, `steps:
- {name: resolver, image: a}
- {name: b, image: a, dns: [192.0.2.1], dns_search: [a.test, b.test], extra_hosts: ["git:2001:db8::1"]}`)
	in.Config.Pod.Security = config.Restricted
	p := compile(t, in)
	writer := p.Pod.Spec.InitContainers[0]
	equal(t, "the init container", writer.Name, "resolver-2")
	equal(t, "its files", writer.Command[5:], []string{"hosts-3", "2001:db8::1\tgit\n", "resolv.conf-3", "nameserver 192.0.2.1\nsearch a.test b.test\n"})
	var files []string
	for _, step := range []string{"clone", "resolver", "b"} {
		for _, path := range []string{"/etc/hosts", "/etc/resolv.conf"} {
			m, _ := mountedAt(t, p, step, path)
			files = append(files, m.SubPath)
		}
	}
	equal(t, "mounts", files, []string{"", "", "", "", "hosts-3", "resolv.conf-3"})
}

func TestDockersOwnKeysNeedTrust(t *testing.T) {
	for key, value := range map[string]string{"dns": "[192.0.2.1]", "dns_search": "[a.test]", "extra_hosts": "['a:192.0.2.1']", "shm_size": "1g"} {
		in := dialectInput(t, "services:\n- name: a\n  image: a\n  "+key+": "+value+"\n"+oneStep)
		compile(t, in)
		in.Repo.Trusted = false
		refused(t, in, `.drone.yml:5: service "a": `+key+": an untrusted repository cannot", "mark the repository as trusted")
	}
}

func TestDockerServicesThatShareAPortAreRefused(t *testing.T) {
	services := func(first, second string) compiler.Input {
		return dialectInput(t, "services:\n- {name: a, "+first+"}\n- {name: b, "+second+"}\n"+oneStep)
	}
	for first, second := range map[string]string{
		"image: 'postgres:16'":        "image: postgis/postgis, environment: {POSTGRES_DB: a}",
		"image: mysql":                "image: mariadb, command: [--skip-name-resolve]",
		"image: a, ready: {port: 80}": "image: nginx",
	} {
		refused(t, services(first, second), `.drone.yml:4: service "b": "a" on line 3 listens on port`, "another port")
	}
	for _, second := range []string{
		"image: postgres, environment: {PGPORT: 5433}", "image: postgres, command: [-p, 5433]", "image: postgres, commands: [psql]",
		"image: postgres, when: {event: tag}", "image: redis",
	} {
		equal(t, second, compile(t, services("image: postgres", second)).Warnings, nil)
	}
	for _, both := range []string{"image: acme/api", "image: postgres, command: [postgres, -c, fsync=off]"} {
		mentions(t, compile(t, services(both, both)).Warnings, `.drone.yml:4: service "b": "a" has the same image`)
	}
}
