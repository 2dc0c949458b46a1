package compiler_test

import (
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

const cachedStep = "volumes: [{name: c, cache: {}}]\nsteps: [{name: test, image: alpine, commands: [ls], volumes: [{name: c, path: /c}]}]\n"

var someClaim = plan.CacheClaimName(strings.Repeat("a", 32), 1)

func cacheInput(t *testing.T, body string) compiler.Input {
	t.Helper()
	in := input(t, body)
	in.Config.Cache.StorageClass = "fast"
	return in
}

// cacheDirs returns the cache's directory at each path at which a step can write to one.
func cacheDirs(t *testing.T, p *plan.Plan, step string) (paths []string, dirs map[string]string) {
	t.Helper()
	_, container := find(t, p, step)
	dirs = map[string]string{}
	for _, m := range container.VolumeMounts {
		if m.Name == plan.CacheVolume && !m.ReadOnly {
			paths, dirs[m.MountPath] = append(paths, m.MountPath), m.SubPath
			if m.SubPath == "" {
				t.Errorf("%s can write to the cache's root", step)
			}
		}
	}
	return paths, dirs
}

func TestACacheCostsAStepItsGateOnlyWhereAnotherCanReplaceItsDirectory(t *testing.T) {
	p := compile(t, cacheInput(t, `
volumes: [{name: whole, cache: {}}, {name: parts, cache: {}}]
steps:
- {name: first, image: alpine, commands: [ls], volumes: [{name: whole, path: /a}, {name: parts, path: /b, sub_path: b}]}
- {name: apart, image: alpine, commands: [ls], volumes: [{name: whole, path: /a}, {name: parts, path: /b, sub_path: ./b/}, {name: parts, path: /c, sub_path: c/d}]}
- {name: inside, image: alpine, commands: [ls], volumes: [{name: whole, path: /a, sub_path: a}]}
`))
	for name, want := range map[string]plan.Start{"first": {Gated: true}, "apart": {Gated: true}, "inside": {Late: true}} {
		step, _ := find(t, p, name)
		equal(t, name, step.Start, want)
	}
	_, first := cacheDirs(t, p, "first")
	_, apart := cacheDirs(t, p, "apart")
	_, inside := cacheDirs(t, p, "inside")
	equal(t, "directories", []string{apart["/a"], apart["/b"], inside["/a"]}, []string{first["/a"], first["/b"], first["/a"] + "/a"})
	equal(t, "the volumes share a directory", strings.HasPrefix(first["/b"], first["/a"]), false)
}

func TestTheGuidesPolicyReachesEachStepAtItsOwnHome(t *testing.T) {
	guide, err := os.ReadFile("../docs/cache.md")
	_, text, _ := strings.Cut(string(guide), "kind: policy\n")
	text, _, _ = strings.Cut(text, "```")
	in := cacheInput(t, `
volumes: [{name: own, temp: {}}]
services: [{name: database, image: postgres}]
steps:
- {name: root, image: golang, commands: [ls]}
- {name: plugin, image: plugins/slack}
- {name: docker, image: plugins/docker}
- {name: user, image: golang, user: 500, commands: [ls]}
- {name: home, image: golang, user: 500, environment: {HOME: /tmp/me}, commands: [ls]}
- {name: own, image: golang, commands: [ls], volumes: [{name: own, path: /root/.npm}, {name: own, path: /go}]}
`)
	if err == nil {
		in.Config.Policies, err = policy.Parse("policy.yml", []byte(text))
	}
	if err != nil {
		t.Fatal(err)
	}
	p := compile(t, in)
	all := "/go/pkg ~/.cache/go-build ~/.npm ~/.m2/repository ~/.cache/pip"
	at := func(home string) string { return strings.ReplaceAll(all, "~", home) }
	modules := map[string]string{}
	for step, want := range map[string]string{
		"clone": "", "database": "", "docker": "/var/lib/drone-layers", "root": at("/root"), "plugin": at("/root"),
		"user": "/go/pkg", "home": at("/tmp/me"), "own": strings.Replace(at("/root"), " /root/.npm", "", 1),
	} {
		paths, dirs := cacheDirs(t, p, step)
		equal(t, step, strings.Join(paths, " "), want)
		modules[step] = dirs["/go/pkg"]
	}
	equal(t, "who shares modules", []bool{modules["root"] == modules["own"], modules["user"] == modules["home"], modules["root"] == modules["user"]}, []bool{true, true, false})
	step, _ := find(t, p, "root")
	_, docker := find(t, p, "docker")
	equal(t, "gated, and confined", []bool{step.Start.Gated, docker.SecurityContext.ProcMount != nil}, []bool{true, true})
}

func TestAClaimIsMadeWritableWithoutChangingOtherVolumes(t *testing.T) {
	type way struct {
		Openers int
		Group   int64
		Policy  corev1.PodFSGroupChangePolicy
	}
	wayOf := func(pod *corev1.Pod) (w way) {
		w.Openers = len(pod.Spec.InitContainers)
		if c := pod.Spec.SecurityContext; c != nil && c.FSGroupChangePolicy != nil {
			w.Policy = *c.FSGroupChangePolicy
			if c.FSGroup != nil {
				w.Group = *c.FSGroup
			}
		}
		return w
	}
	byGroup, owners := way{0, 1000, corev1.FSGroupChangeOnRootMismatch}, map[string]bool{}
	for name, test := range map[string]struct {
		edit       func(compiler.Input)
		cold, warm way
	}{
		"root":       {func(compiler.Input) {}, way{Openers: 1}, way{}},
		"restricted": {func(in compiler.Input) { in.Config.Pod.Security = config.Restricted }, byGroup, byGroup},
		"a user":     {func(in compiler.Input) { setControl(t, in, "pod_security_context", "{runAsUser: 500}") }, byGroup, byGroup},
	} {
		in := cacheInput(t, cachedStep)
		test.edit(in)
		p := compile(t, in)
		equal(t, name, []way{wayOf(p.WithClaim(someClaim, true)), wayOf(p.WithClaim(someClaim, false)), wayOf(p.Pod)}, []way{test.cold, test.warm, {}})
		equal(t, "claims", []string{plan.CacheClaim(p.WithClaim(someClaim, true)), plan.CacheClaim(p.Pod)}, []string{someClaim, ""})
		owners[p.Cache.Owners] = true
	}
	equal(t, "different owners", len(owners), 3)
}

func TestTheSizesOfCachesAddUpWithinTheMaximum(t *testing.T) {
	for sizes, want := range map[[2]string]string{
		{"", ""}: "10GiB", {"size: 1GiB", "size: 2GiB"}: "3GiB", {"size: 1GiB", ""}: "11GiB", {"size: 7PiB", "size: 1GiB"}: "20GiB",
	} {
		in := cacheInput(t, "volumes: [{name: a, cache: {"+sizes[0]+"}}, {name: b, cache: {"+sizes[1]+"}}, {name: unused, cache: {size: 1GiB}}]\n"+`steps:
- {name: test, image: alpine, volumes: [{name: a, path: /a}]}
- {name: release, image: alpine, volumes: [{name: b, path: /b}], when: {event: tag}}`)
		in.Config.Cache.MaxSize = 20 << 30
		p := compile(t, in)
		equal(t, "size", quantity.FormatBytes(p.Cache.Size), want)
		equal(t, "warned", slices.ContainsFunc(p.Warnings, func(w string) bool { return strings.Contains(w, "DRONE_CACHE_MAX_SIZE") }), want == "20GiB")
	}
}

func TestAStageThatCanHaveNoClaimIsToldWhy(t *testing.T) {
	for words, edit := range map[string]func(compiler.Input){
		"namespace of its own": func(in compiler.Input) { in.Config.Namespace.Default = config.PerStage },
		"--repo-slug":          func(in compiler.Input) { in.Repo.Slug = "" },
		"node_name":            func(in compiler.Input) { in.Pipeline.NodeName, in.Repo.Trusted = "node", true },
		"Windows":              func(in compiler.Input) { in.Pipeline.Platform.OS = "windows" },
	} {
		in := cacheInput(t, cachedStep)
		edit(in)
		mentions(t, []string{compile(t, in).Cache.Unsupported}, words)
	}
	equal(t, "otherwise", compile(t, cacheInput(t, cachedStep)).Cache.Unsupported, "")
	equal(t, "with no cache", compile(t, cacheInput(t, oneStep)).Cache, nil)
}

func TestATrustedRepositoryCannotNameACachesClaim(t *testing.T) {
	withClaim := func(name string) compiler.Input {
		in := input(t, "volumes: [{name: c, claim: {name: "+name+"}}]\n"+oneStep)
		in.Repo.Trusted = true
		return in
	}
	refused(t, withClaim(someClaim), ".drone.yml:3", "a cache that the runner manages")
	compile(t, withClaim("drone-cache-go-1"))
}

func TestNoVolumeThatIsAddedForAHomeHidesAStepsFiles(t *testing.T) {
	p := compile(t, cacheInput(t, `
volumes: [{name: c, cache: {}}, {name: shared, temp: {}}]
steps:
- name: test
  image: alpine
  user: 500
  environment: {HOME: /drone}
  volumes: [{name: c, path: /drone/src/web/modules}, {name: c, path: /drone/.cache/a/b}, {name: shared, path: /drone/go}, {name: c, path: /drone/go/pkg/mod}]
`))
	_, container := find(t, p, "test")
	var added, named []string
	for _, m := range container.VolumeMounts {
		switch {
		case m.Name == "home-dirs" && !m.ReadOnly:
			added = append(added, m.MountPath)
		case m.ReadOnly:
			named = append(named, m.Name+" "+path.Base(m.SubPath))
		}
	}
	equal(t, "added", added, []string{"/drone/.cache"})
	equal(t, "made by the kubelet", named, []string{"workspace web", "workspace modules", "home-dirs a", "volume-shared pkg"})
}

func TestAStepMountsNoMoreOfACacheThanItUses(t *testing.T) {
	_, container := find(t, compile(t, cacheInput(t, cachedStep)), "test")
	dirs := map[string]string{}
	for _, m := range container.VolumeMounts {
		if m.Name == plan.CacheVolume {
			dirs[m.MountPath] = m.SubPath
		}
	}
	// Claims that earlier releases filled have the volume's files under this name.
	equal(t, "directories", dirs, map[string]string{"/c": "volume-ec49f17f2c205644", script.CacheDir: "empty"})
}
