//go:build e2e

package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// withCache turns the cache on for the test's runners. They wait long for a claim, as the machine may be busy.
func withCache(h *harness.Harness) *harness.Storage {
	storage := h.Storage()
	h.Setenv("DRONE_CACHE_STORAGE_CLASS", storage.Class)
	h.Setenv("DRONE_CACHE_SIZE", "32MiB")
	h.Setenv("DRONE_CACHE_WAIT", "90s")
	h.Setenv("KUBECONFIG", h.Kubeconfig(harness.CacheRole()))
	return storage
}

// cachedStep prints how many builds have had its cache, and then runs a command.
func cachedStep(command string) string {
	return "volumes: [{name: c, cache: {}}]\nsteps:\n- {name: test, image: alpine, volumes: [{name: c, path: /cache}], " +
		"commands: ['echo >>/cache/builds', 'echo build $(wc -l </cache/builds)', '" + command + "']}\n"
}

func expectCache(t *testing.T, h *harness.Harness, build *dronetest.Build, printed string, words ...string) {
	t.Helper()
	h.Expect(build, "success")
	h.HasLines(build.Log("test"), printed)
	notes := harness.Notes(build.Log("test"))
	h.Contains(notes, words...)
	if strings.Count(notes, "the cache is cold")+strings.Count(notes, "the cache is warm") != 1 {
		t.Errorf("the log should have one line on the cache:\n%s", notes)
	}
}

func TestACacheLastsForAnyUserAndCanBeListedAndCleared(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	storage := withCache(h)
	daemon := h.DaemonAs(harness.CacheRole(), "DRONE_ENGINE_START=auto")
	const body = `
clone: {}
volumes: [{name: c, cache: {}}, {name: parts, cache: {}}]
steps:
- name: root
  image: alpine
  volumes: [{name: parts, path: /part, sub_path: deep/part}]
  commands: ['echo >>/part/builds', 'echo build $(wc -l </part/builds)', 'stat -c %A:%g .']
- name: image's user
  image: lab/nonroot
  pull: if-not-exists
  volumes: [{name: c, path: /home/app/.npm}]
  commands: ['echo >>~/.npm/builds', 'echo build $(wc -l <~/.npm/builds)', touch ~/other]
`
	for _, want := range [][2]string{{"the cache is cold, as it is new (32MiB, for the default branch).", "build 1"}, {"the cache is warm (32MiB", "build 2"}} {
		build := h.Build(body)
		h.Expect(build, "success")
		h.Contains(harness.Notes(build.Log("clone")), want[0])
		h.HasLines(build.Log("root"), want[1], "drwxrwxrwx:0") // the workspace is as it is without a cache
		h.HasLines(build.Log("image's user"), want[1])
		if pod := h.Pod(build); !h.Container(pod, "root").Stdin || want[1] == "build 2" && len(pod.Spec.InitContainers) > 0 {
			t.Errorf("the step is not gated, or a warm pod has an init container: %v", pod.Spec)
		}
	}
	if warm, cold := daemon.Metric("drone_runner_caches_total", `state="warm"`), daemon.Metric("drone_runner_caches_total", `state="cold"`); warm != 1 || cold != 1 {
		t.Errorf("the metrics count %v warm and %v cold", warm, cold)
	}

	command := func(code int, args ...string) string {
		t.Helper()
		run := h.Start(append([]string{"cache"}, args...)...)
		if got := run.Wait(); got != code {
			t.Errorf("cache %v exited with %d:\n%s", args, got, run.Output())
		}
		return run.Output()
	}
	claim := storage.Claims()[0]
	h.Contains(command(0, "list"), dronetest.Slug, "the default branch", "32MiB", "warm", claim)
	var listed struct {
		Caches []struct{ Claim, State string }
	}
	if err := json.Unmarshal([]byte(command(0, "list", dronetest.Slug, "-o", "json")), &listed); err != nil || len(listed.Caches) != 1 || listed.Caches[0].Claim != claim {
		t.Errorf("the JSON has %v (%v)", listed, err)
	}
	h.Contains(command(1, "clear"), "name one repository")
	h.Contains(command(0, "clear", dronetest.Slug, "--pipeline", "other"), "no cache matches")
	h.Contains(command(0, "clear", "--all", "--dry-run"), "would clear", claim)
	h.Contains(command(0, "clear", dronetest.Slug), "cleared", claim)
	if left := storage.Claims(); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
	expectDoctor(t, h, nil, 0, "ok +permissions.*persistentvolumeclaims", "ok +cache in .*32MiB would be admitted", "skipped +storage class")
	expectDoctor(t, h, []string{"--kubeconfig", h.Kubeconfig(harness.CacheRole().With("namespaces", "list").With("storageclasses.storage.k8s.io", "get"))}, 0,
		"ok +storage class")
}

func TestAPolicysCachesWorkUnderRestrictedAndAreNotChownedAgain(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	storage := withCache(h)
	h.Kubectl("label", "namespace", h.Namespace, "pod-security.kubernetes.io/enforce=restricted")
	h.DaemonAs(harness.CacheRole(), "DRONE_POD_SECURITY=restricted",
		"DRONE_POLICY_FILE="+h.WriteFile("policy.yml", "name: default\ncache: {paths: [/go/pkg, ~/.cache/go-build]}"))
	const body = `
steps:
- name: test
  image: alpine
  commands:
  - mkdir ~/.cache/another-tool
  - umask 077; echo >>~/.cache/go-build/builds; echo >>/go/pkg/builds
  - echo build $(wc -l <~/.cache/go-build/builds) $(wc -l </go/pkg/builds), mode $(stat -c %a /go/pkg/builds), user $(id -u)
`
	expectCache(t, h, h.Build(body), "build 1 1, mode 600, user 1000", "it is new")
	h.WaitClean()
	// The kubelet changes the files of a local volume only if no other pod has it mounted. If it did, their mode would be 660.
	storage.AwaitUnmounted()
	expectCache(t, h, h.Build(body), "build 2 2, mode 600, user 1000", "warm")
	h.WaitClean()
	storage.AwaitUnmounted()
	expectCache(t, h, h.Build(body, dronetest.Tag("v1")), "build 3 3, mode 600, user 1000", "a copy of the default branch's")
}

func TestAPolicysCachesChangeNoResultAndATagWritesToNone(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	withCache(h)
	h.DaemonAs(harness.CacheRole(), "DRONE_POLICY_FILE="+h.WriteFile("policy.yml", "name: default\ncache: {paths: [~/.cache/tool, ~/etc]}"))
	const count = `'mkdir -p ~/.cache/tool/deep ~/.cache/other', 'echo >>~/.cache/tool/deep/builds', 'echo build $(wc -l <~/.cache/tool/deep/builds)'`
	const body = `
steps:
- {name: test, image: alpine, environment: {HOME: /}, commands: [cat ~/etc/passwd, ` + count + `]}
- {name: user, image: lab/nonroot, commands: [` + count + `]}
`
	for _, want := range []struct {
		printed, words string
		options        []dronetest.PushOption
	}{
		{"build 1", "it is new", nil},
		{"build 2", "a copy of the default branch's", []dronetest.PushOption{dronetest.Tag("v1")}},
		{"build 2", "warm (32MiB, for the default branch)", nil},
	} {
		build := h.Build(body, want.options...)
		expectCache(t, h, build, want.printed, want.words)
		h.HasLines(build.Log("user"), want.printed)
	}
}

func TestALockThatAStoppedStepHasLeftCostsOneBuild(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	withCache(h)
	h.DaemonAs(harness.CacheRole())
	h.Expect(h.Build(cachedStep("mkdir /cache/lock; kill -KILL $$$$")), "failure")
	locked := h.Build(cachedStep("mkdir /cache/lock"))
	h.Expect(locked, "failure")
	h.Contains(harness.Notes(locked.Log("test")), "may have left a lock", "starts with an empty cache")
	expectCache(t, h, h.Build(cachedStep("mkdir /cache/lock")), "build 1", "it is new")
}

func TestWhatOneKindOfBuildWritesReachesNoOther(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	withCache(h)
	repo, pull := "--repo-slug="+dronetest.Slug, "--build-event=pull_request"
	kinds := [][]string{{repo}, {repo, "--repo-id=2"}, {repo, pull, "--commit-fork=" + dronetest.Slug}, {repo, pull, "--commit-fork=other/fork"}}
	for _, flags := range kinds {
		run := h.Exec(cachedStep("true"), flags...)
		run.Wait()
		h.Contains(run.Output(), "build 1", "it is new")
	}
	again := h.Exec(cachedStep("true"), kinds[3]...)
	again.Wait()
	h.Contains(again.Output(), "build 2", "warm (32MiB, for exec, fork other/fork)")
	h.DaemonAs(harness.CacheRole())
	expectCache(t, h, h.Build(cachedStep("true")), "build 1", "it is new")
}

func TestAClaimHasOneStageAtATimeThroughACrashACancellationAndAKeptPod(t *testing.T) {
	t.Parallel()
	h := harness.New(t, harness.Patient())
	withCache(h)
	h.Setenv("DRONE_CACHE_POOL", "1")
	h.Setenv("DRONE_ENGINE_LEASE", "10s")
	h.Setenv("DRONE_ENGINE_KEEP_FAILED", "1h")
	first := h.DaemonAs(harness.CacheRole())
	held := h.Build(cachedStep("sleep 600"))
	held.WaitLive("test", "build 1")
	first.Kill()
	second := h.DaemonAs(harness.CacheRole())
	expectCache(t, h, h.Build(cachedStep("true")), "build 1", "other builds have all of its claims")

	second.WaitOutput("taking the stage over")
	held.Cancel()
	h.WaitClean()
	expectCache(t, h, h.Build(cachedStep("true")), "build 2", "warm") // a failure right after the stop would have it start afresh
	failed := h.Build(cachedStep("exit 1"))
	h.Expect(failed, "failure")
	h.HasLines(failed.Log("test"), "build 3")

	// Its detached step writes until the kubelet has stopped it, which is after the stage's end.
	expectCache(t, h, h.Build(cachedStep("true")+
		"- {name: writer, image: alpine, detach: true, volumes: [{name: c, path: /cache}], commands: ['while echo >>/cache/more; do sleep 0.1; done']}\n"+
		"- {name: wait, image: alpine, volumes: [{name: c, path: /cache}], commands: ['until test -e /cache/more; do sleep 0.1; done']}\n"), "build 4", "warm")
	h.Kubectl("delete", "pod", h.Pod(failed).Name)
	h.WaitClean()
	expectCache(t, h, h.Build(cachedStep("cp /cache/more /tmp; sleep 1; cmp /cache/more /tmp/more")), "build 5", "warm")
}

func TestAFullCacheFailsNoBuildAndWordsAloneDoNotMakeItFull(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	withCache(h)
	h.DaemonAs(harness.CacheRole(), "DRONE_ENGINE_MEASURE=false")
	nearly := h.Build(cachedStep("dd if=/dev/zero of=/cache/large bs=1M count=22"))
	expectCache(t, h, nearly, "build 1", "% full, so the next build starts with an empty cache")

	h.Expect(h.Build(cachedStep("echo no space left on device; exit 1")), "failure")

	// It overflows the warm cache, and then a fresh one.
	tooLarge := h.Build(cachedStep("dd if=/dev/zero of=/cache/part bs=1M count=40 || { rm /cache/part; exit 1; }"))
	expectCache(t, h, tooLarge, "build 1", "This is attempt 3", "needed more than the whole cache", "needed more than all of its")
}

func TestAStageThatCanHaveNoClaimRunsCold(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	storage := withCache(h)
	h.Quota("storage", "requests.storage: 1Mi")
	for words, flags := range map[string][]string{
		"may not manage persistentvolumeclaims": {"--kubeconfig", h.Kubeconfig(harness.OldRole())},
		"exceed the ResourceQuota storage":      nil,
		"a namespace of its own":                {"--kubeconfig", h.Kubeconfig(harness.CacheRole().With("namespaces", "list", "create", "delete")), "--namespace", "drone-"},
	} {
		run := h.Exec(cachedStep("true"), append(flags, "--repo-slug", dronetest.Slug)...)
		if code := run.Wait(); code != 0 {
			t.Errorf("%s: exec exited with %d", words, code)
		}
		h.Contains(run.Output(), "build 1", "the cache is cold", words)
	}
	if claims := storage.Claims(); len(claims) > 0 {
		t.Errorf("there is the claim %v", claims)
	}
}

func TestAClaimThatGetsNoVolumeOrCannotBeMountedIsDoneWithout(t *testing.T) {
	t.Parallel()
	h := harness.New(t, harness.Patient())
	keepGuessesSmall(h)
	storage := withCache(h)
	h.Setenv("DRONE_ENGINE_POD_RETRIES", "0")
	h.Setenv("DRONE_RESOURCE_REQUEST_CPU", "1m") // a node that other tests have filled would be another cause
	storage.Stalled.Store(true)
	daemon := h.DaemonAs(harness.CacheRole(), "DRONE_CACHE_WAIT=2s")
	waited := h.Build(cachedStep("true"))
	expectCache(t, h, waited, "build 1", "its claim got no volume within")
	expectPods(t, h, waited, 2)
	spared := h.Build(cachedStep("true"))
	expectCache(t, h, spared, "build 1", "no volume a moment ago")
	expectPods(t, h, spared, 1)
	daemon.Stop()

	storage.Broken.Store(true)
	storage.Stalled.Store(false)
	h.Kubectl("delete", "persistentvolumeclaims", "--all")
	daemon = h.DaemonAs(harness.CacheRole(), "DRONE_CACHE_WAIT=20s")
	expectCache(t, h, h.Build(cachedStep("true")), "build 1", "cannot mount its claim")
	daemon.Stop()

	storage.Broken.Store(false)
	h.Kubectl("delete", "persistentvolumeclaims", "--all")
	h.DaemonAs(harness.CacheRole(), "DRONE_IMAGE_CLONE=lab/noshell")
	expectCache(t, h, h.Build(cachedStep("true")), "build 1", "could not be prepared")
}

func TestAStageLeavesItsCacheOnANodeWithNoRoom(t *testing.T) {
	t.Parallel()
	h := harness.New(t, harness.Patient())
	small := h.FaultNode(harness.PressureNode)
	withCache(h)
	daemon := h.DaemonAs(harness.CacheRole())
	expectCache(t, h, h.Build(small+cachedStep("true")), "build 1", "it is new")
	h.WaitClean()
	daemon.Stop()

	h.DaemonAs(harness.CacheRole(), "DRONE_CACHE_WAIT=30s")
	const anyNode = "tolerations: [{key: lab/faults, operator: Exists}]\n"
	large := h.Build(anyNode + "resources: {requests: {memory: 1100MiB}}\n" + cachedStep("true"))
	expectCache(t, h, large, "build 1", "no node with room can use its claim")
	back := h.Build(anyNode + cachedStep("true"))
	expectCache(t, h, back, "build 2", "warm")
	for build, want := range map[*dronetest.Build]string{large: "node1", back: harness.PressureNode} {
		h.WaitPod(build, "to be on "+want, func(pod *corev1.Pod) bool {
			return pod.Spec.NodeName == want && (plan.CacheClaim(pod) != "") == (build == back)
		})
	}
}
