package compiler_test

import (
	"fmt"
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

// launcherList gives the last word of each entry in one of the lists that a step's launcher gets.
func launcherList(t *testing.T, p *plan.Plan, step, name string) string {
	t.Helper()
	_, container := find(t, p, step)
	var words []string
	for _, variable := range container.Env {
		for entry := range strings.SplitSeq(variable.Value, ":") {
			if variable.Name == "__cache_"+name && entry != "" {
				words = append(words, entry[strings.LastIndex(entry, " ")+1:])
			}
		}
	}
	return strings.ReplaceAll(strings.Join(words, " "), "$$", "$")
}

func withPolicy(t *testing.T, in compiler.Input, text string) compiler.Input {
	t.Helper()
	var err error
	in.Config.Policies, err = policy.Parse("policy.yml", []byte("name: default\n"+text))
	if err != nil {
		t.Fatal(err)
	}
	return in
}

const toolPaths = "$GOPATH/pkg/mod ~/.cache/go-build ~/.npm/_cacache ~/.m2/repository ~/.cache/pip/http-v2 ~/.cache/pip/http"

func TestTheStorageClassAloneGivesScriptsTheCachesOfTools(t *testing.T) {
	const body = `
services: [{name: database, image: golang, commands: [ls]}]
steps:
- {name: script, image: golang, commands: [ls]}
- {name: plugin, image: plugins/slack}
- {name: plain, image: "alpine:3", commands: [ls]}
`
	p := compile(t, cacheInput(t, body))
	for step, want := range map[string]string{"clone": "", "database": "", "plugin": "", "plain": "", "script": toolPaths} {
		equal(t, step, launcherList(t, p, step, "links"), want)
	}
	paths, _ := cacheDirs(t, p, "script")
	equal(t, "mounted, and size", []string{strings.Join(paths, " "), quantity.FormatBytes(p.Cache.Size)}, []string{script.CacheDir, "10GiB"})
	equal(t, "with no class", compile(t, input(t, body)).Cache, nil)
	equal(t, "turned off", compile(t, withPolicy(t, cacheInput(t, body+"- {name: image, image: plugins/docker}"), "cache: null")).Cache, nil)
}

func TestAStepThatHandlesAToolsDirectoryItselfGetsNoLinkThere(t *testing.T) {
	for command, gone := range map[string]string{
		"mkdir ~/.m2 && cp settings.xml ~/.m2/":           " ~/.m2/repository",
		`cp -r ci/maven "$HOME/.m2"`:                      " ~/.m2/repository",
		"tar cf deps.tar /root/.m2/repository/":           " ~/.m2/repository",
		"ln -s /drone/src/npm ~/.npm":                     " ~/.npm/_cacache",
		"git clone https://example.com/maven ~/.m2":       " ~/.m2/repository",
		"chown -R app /go && su app -c make":              "$GOPATH/pkg/mod",
		`cp -a "$HOME/" backup`:                           strings.TrimPrefix(toolPaths, "$GOPATH/pkg/mod"),
		"chmod +x ~/run; ln -s /drone/src /go/src/app":    "",
		"mkdir -p ~/.m2; cp settings.xml ~/.m2":           "",
		"mv npmrc ~/.npmrc; mkdir ~/.cache/own; ls ~/.m2": "",
	} {
		p := compile(t, cacheInput(t, "steps:\n- name: test\n  image: maven\n  commands:\n  - "+command))
		equal(t, command, launcherList(t, p, "test", "links"), strings.TrimSpace(strings.Replace(toolPaths, gone, "", 1)))
	}
}

func TestNoLinkIsMadeInAVolumeThatOthersSee(t *testing.T) {
	p := compile(t, withPolicy(t, cacheInput(t, `
volumes: [{name: alike, temp: {}}, {name: mixed, temp: {}}]
steps:
- {name: test, image: golang, commands: [ls], volumes: [{name: alike, path: /go}, {name: mixed, path: /root/.cache}]}
- {name: build, image: golang, commands: [ls], volumes: [{name: alike, path: /go}]}
- {name: other, image: golang, user: 500, commands: [ls], volumes: [{name: mixed, path: /shared}]}
`), "patch: {spec: {volumes: [{name: maven, hostPath: {path: /m2}}], containers: [{name: build, volumeMounts: [{name: maven, mountPath: /root/.m2}]}]}}"))
	for step, want := range map[string][]string{"test": {"/drone/src", "/root/.cache"}, "build": {"/drone/src", "/root/.m2"}} {
		equal(t, step, slices.Sorted(strings.FieldsSeq(launcherList(t, p, step, "volumes"))), want)
	}
}

func TestAPolicysPathsAreLinkedWhereTheStepCanDoThatAndMountedElsewhere(t *testing.T) {
	in := withPolicy(t, cacheInput(t, `
services: [{name: database, image: postgres}]
steps:
- {name: root, image: alpine, commands: [ls]}
- {name: image, image: debian, commands: [ls]}
- {name: plugin, image: plugins/slack}
- {name: docker, image: plugins/docker}
- {name: user, image: alpine, user: 500, commands: [ls]}
- {name: same user, image: debian, user: 500, commands: [ls]}
`), "cache: {paths: [/go/pkg, ~/.npm, /opt/cache]}")
	p, owners := compile(t, in), map[string]string{}
	for step, want := range map[string][2]string{
		"clone": {}, "database": {}, "docker": {},
		"root":      {"/go/pkg ~/.npm", "/opt/cache"},
		"image":     {"/go/pkg ~/.npm", "/opt/cache"},
		"plugin":    {"", "/go/pkg /opt/cache /root/.npm"},
		"user":      {"~/.npm", "/go/pkg /opt/cache"},
		"same user": {"~/.npm", "/go/pkg /opt/cache"},
	} {
		planned, _ := find(t, p, step)
		_, dirs := cacheDirs(t, p, step)
		equal(t, step, [2]string{launcherList(t, p, step, "links"), strings.Join(p.Cache.Hidden[planned.Number], " ")}, want)
		owners[step] = dirs["/opt/cache"]
	}
	equal(t, "who shares", []bool{owners["user"] == owners["same user"], owners["root"] == owners["user"], owners["root"] == owners["image"]}, []bool{true, false, false})
	step, _ := find(t, p, "root")
	_, docker := find(t, p, "docker")
	equal(t, "gated, and confined", []bool{step.Start.Gated, docker.SecurityContext.ProcMount != nil}, []bool{true, true})

	setControl(t, in, "security_context", "{readOnlyRootFilesystem: true}")
	equal(t, "on a read-only root", compile(t, in).Cache.Hidden[step.Number], []string{"/go/pkg", "/opt/cache", "/root/.npm"})
}

func TestNoStepOfAReleaseMountsTheClaim(t *testing.T) {
	release := func(body string) compiler.Input {
		in := cacheInput(t, body)
		in.Build.Event = "tag"
		return in
	}
	for _, isRestricted := range []bool{false, true} {
		in := release(strings.Replace(cachedStep, "alpine", "golang", 1))
		if isRestricted {
			in.Config.Pod.Security = config.Restricted
		}
		pod := compile(t, in).WithClaim(someClaim, true)
		var readers []string
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			for _, m := range c.VolumeMounts {
				if slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == m.Name && v.PersistentVolumeClaim != nil }) {
					readers = append(readers, fmt.Sprint(c.Name, " read-only=", m.ReadOnly))
				}
			}
		}
		copier := pod.Spec.InitContainers[0]
		equal(t, "who mounts it", readers, []string{"copy-cache read-only=true"})
		equal(t, "what is copied", copier.Command[len(copier.Command)-2:], []string{"linked/*", "volume-ec49f17f2c205644"})
		equal(t, "as root", *copier.SecurityContext.RunAsUser == 0 && len(copier.SecurityContext.Capabilities.Add) > 0, !isRestricted)
		equal(t, "claim", plan.CacheClaim(pod), someClaim)
		equal(t, "init containers", len(pod.Spec.InitContainers), 1)
		if isRestricted {
			equal(t, "the kubelet leaves its files alone", pod.Spec.SecurityContext.FSGroupChangePolicy, new(corev1.FSGroupChangeOnRootMismatch))
		}
	}
	limited := release(strings.Replace(cachedStep, "commands:", "resources: {limits: {ephemeral_storage: 1GiB}}, commands:", 1))
	mentions(t, []string{compile(t, limited).Cache.Unsupported}, "limit on disk")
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
		case m.ReadOnly && m.SubPath != "":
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
