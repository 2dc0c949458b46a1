package compiler_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// cachedInput is for a runner with caches, and a private repository with the secret "token".
func cachedInput(t *testing.T, body string) compiler.Input {
	t.Helper()
	in := input(t, body)
	in.Config.Cache.StorageClass = "fast"
	in.Secrets = map[string]compiler.Secret{"token": {Value: "opens-all"}}
	in.Netrc = &drone.Netrc{Machine: "git.example.com", Login: "octocat", Password: "opens-git"}
	return in
}

func mountAt(t *testing.T, p *plan.Plan, name, dir string) (mount corev1.VolumeMount) {
	t.Helper()
	_, c := find(t, p, name)
	if i := slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == dir }); i >= 0 {
		return c.VolumeMounts[i]
	}
	return mount
}

// layersOf gives the directory of the cache that has a step's layers, or "".
func layersOf(t *testing.T, p *plan.Plan, name string) string {
	t.Helper()
	mount := mountAt(t, p, name, script.LayersDir)
	dir, _, _ := strings.Cut(environment(t, p, name)[script.LayersVariable], " ")
	equal(t, name+" has both a mount and a request, or neither", mount.Name == plan.CacheVolume, dir != "")
	return mount.SubPath + dir
}

func TestEveryDaemonGetsTheShimsAndThoseThatCanGetLayers(t *testing.T) {
	for _, c := range []struct {
		step          string
		shims, layers bool
	}{
		{"image: plugins/docker", true, true},
		{"image: plugins/gar", true, true},
		{"image: mirror.example.com/plugins/ecr, privileged: true", true, true},
		{"image: 'docker:dind', privileged: true, detach: true", true, true},
		{"image: 'docker:dind', privileged: true, detach: true, commands: [dockerd]", true, true},
		{"image: plugins/docker, settings: {storage_path: /var/lib/docker}", true, true},
		{"image: plugins/docker, layer_cache: false", true, false},
		{"image: plugins/docker, layer_cache: false, environment: {DRONE_LAYERS: src 1 x}", true, false},
		{"image: plugins/docker, settings: {storage_path: /drone/docker}", true, false},
		{"image: 'docker:dind', privileged: true, detach: true, volumes: [{name: v, path: /var/lib/docker}]", true, false},
		{"image: 'docker:dind-rootless', privileged: true, detach: true", true, false},
		{"image: 'docker:dind', privileged: true, commands: ['dockerd &', docker ps]", true, false},
		{"image: 'docker:dind', privileged: true, volumes: [{name: v, path: /usr/local}]", false, false},
		{"image: plugins/docker, settings: {daemon_off: true}", false, false},
		{"image: 'docker:dind', commands: [docker ps]", false, false},
		{"image: postgres, privileged: true", false, false},
	} {
		in := cachedInput(t, "volumes: [{name: v, temp: {}}]\nsteps: [{name: a, "+c.step+"}]")
		in.Repo.Trusted = true
		p := compile(t, in)
		equal(t, c.step+": shims", mountAt(t, p, "a", "/usr/local/sbin/dockerd").Name != "", c.shims)
		equal(t, c.step+": layers", layersOf(t, p, "a") != "", c.layers)
	}
}

func TestLayersTakeHalfOfAClaimAndOnlyWhereCachesAreOn(t *testing.T) {
	in := cachedInput(t, dockerPlugin)
	p := compile(t, in)
	equal(t, "the claim's size", p.Cache.Size, 10<<30)
	mentions(t, []string{environment(t, p, "a")[script.LayersVariable]}, " 5368709120 ")

	in.Config.Cache.StorageClass = ""
	equal(t, "layers with no storage class", layersOf(t, compile(t, in), "a"), "")
}

func TestAConfinedDaemonCannotSeeAPrivilegedOnesLayers(t *testing.T) {
	in := cachedInput(t, dockerPlugin)
	confined := mountAt(t, compile(t, in), "a", script.LayersDir).SubPath
	in.Repo.Trusted = true
	if privileged := mountAt(t, compile(t, in), "a", script.LayersDir).SubPath; confined == "" || privileged == "" || confined == privileged {
		t.Errorf("they mount %q and %q", confined, privileged)
	}
}

func TestOnlyDaemonsThatBuildTheSameInTurnShareLayers(t *testing.T) {
	p := compile(t, cachedInput(t, `
services:
- {name: one, image: "docker:dind", privileged: true}
- {name: two, image: "docker:dind", privileged: true}
steps:
- {name: first, image: plugins/docker, depends_on: [clone]}
- {name: beside, image: plugins/docker, depends_on: [clone]}
- {name: after, image: plugins/docker, depends_on: [first]}
- {name: also-after, image: plugins/docker, depends_on: [first]}
- {name: other, image: plugins/docker, settings: {dockerfile: Other}, depends_on: [after]}
`))
	equal(t, "the step after", layersOf(t, p, "after"), layersOf(t, p, "first"))
	dirs := map[string]bool{}
	for _, name := range []string{"one", "two", "beside", "after", "also-after", "other"} {
		dirs[layersOf(t, p, name)] = true
	}
	equal(t, "the others' directories", len(dirs), 6)
}

func TestAPluginKeepsNoLayersIfASecretIsABuildArgument(t *testing.T) {
	for keys, variable := range map[string]string{
		"settings: {password: {from_secret: token}, secrets_from_env: [a=TOKEN], build_args: [A=TOKEN]}": "",
		"settings: {build_args_from_env: [DRONE_COMMIT_SHA, DRONE_NETRC_MACHINE]}":                       "",
		"settings: {build_args_from_env: [TOKEN]}, layer_cache: true":                                    "",
		"settings: {build_args: {from_secret: missing}}":                                                 "",
		"settings: {build_args: {from_secret: token}}":                                                   "PLUGIN_BUILD_ARGS",
		"settings: {build_args: [A=1, TOKEN]}":                                                           "TOKEN",
		"settings: {build_args_new: 'A=1;TOKEN'}":                                                        "TOKEN",
		"settings: {build_args_from_env: [token]}":                                                       "TOKEN",
		"settings: {build_args_from_env: [DRONE_NETRC_PASSWORD]}":                                        "DRONE_NETRC_PASSWORD",
		"settings: {build_args_from_env: [VAULT]}":                                                       "VAULT",
	} {
		in := cachedInput(t, "steps: [{name: a, image: plugins/docker, environment: {TOKEN: {from_secret: token}}, "+keys+"}]")
		in.Variables = []compiler.Variable{{Name: "VAULT", Value: "opens-the-vault", Masked: true}}
		expectLayersUnless(t, compile(t, in), keys, variable)
	}
}

func expectLayersUnless(t *testing.T, p *plan.Plan, what, variable string) {
	t.Helper()
	equal(t, what, layersOf(t, p, "a") != "", variable == "")
	if variable != "" {
		mentions(t, p.Steps[len(p.Steps)-1].Warnings, "the secret in "+variable+" ", "layer_cache: true")
	}
}

func TestAServiceKeepsNoLayersIfAClientMayPassItASecret(t *testing.T) {
	const (
		socket = "image: alpine, volumes: [{name: v, path: /var/run}], "
		secret = "environment: {TOKEN: {from_secret: token}}, "
	)
	for keys, variable := range map[string]string{
		socket + "commands: [make image]": "",
		socket + secret + `commands: ['echo $TOKEN | docker login', 'docker build --build-arg A=1 -t $TOKEN/app .']`: "",
		socket + secret + `commands: ["docker build \\\n --secret id=a,env=TOKEN ."]`:                                "",
		"image: alpine, " + secret + "commands: [./deploy]":                                                          "",
		socket + secret + "commands: [make image]":                                                                   "TOKEN",
		socket + secret + `commands: ['docker login -p $TOKEN && docker build --build-arg A="b $TOKEN" .']`:          "TOKEN",
		socket + "commands: ['docker build --build-arg DRONE_NETRC_PASSWORD .']":                                     "DRONE_NETRC_PASSWORD",
		socket + secret + "commands: [make image], layer_cache: true":                                                "",
		"image: docker, " + secret + "commands: [make image]":                                                        "TOKEN",
		"image: alpine, environment: {DOCKER_HOST: 'tcp://a:2375', TOKEN: {from_secret: token}}, commands: [make]":   "TOKEN",
		"image: plugins/docker, environment: {DOCKER_HOST: 'tcp://a'}, settings: {build_args: {from_secret: token}}": "PLUGIN_BUILD_ARGS",
	} {
		in := cachedInput(t, "volumes: [{name: v, temp: {}}]\n"+
			"services: [{name: a, image: 'docker:dind', privileged: true, volumes: [{name: v, path: /var/run}]}]\nsteps: [{name: client, "+keys+"}]")
		expectLayersUnless(t, compile(t, in), keys, variable)
	}
}

func TestAClientOfAServiceCanOptOut(t *testing.T) {
	p := compile(t, cachedInput(t, "services: [{name: a, image: 'docker:dind', privileged: true}]\n"+
		"steps: [{name: client, image: docker, commands: [make], layer_cache: false}]"))
	equal(t, "layers", layersOf(t, p, "a"), "")
}
