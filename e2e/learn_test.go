//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/resource"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

const (
	testRepo = "lab/app"
	// unsized uses 150MiB, and does not say so.
	unsized = "steps:\n- {name: work, image: alpine, commands: ['dd if=/dev/zero bs=150M count=1 | (sleep 2; wc -c)']}\n"
)

// awaitStages waits until the daemon has stored so many stages.
func awaitStages(h *harness.Harness, daemon *harness.Daemon, count int) {
	h.Until(fmt.Sprint(count, " stages to be stored"), func() bool { return strings.Count(daemon.Output(), "done with the stage") >= count })
}

// podMiB is for a stage of one step, from which nothing is released.
func podMiB(h *harness.Harness, build *dronetest.Build) int64 {
	requests := resource.PodRequests(h.Pod(build), resource.PodResourcesOptions{})
	return requests.Memory().Value() / quantity.MiB
}

// explained gives what explain --cluster says that a pod would reserve under apply.
func explained(t *testing.T, h *harness.Harness, body string, flags ...string) quantity.Amounts {
	t.Helper()
	file := h.WriteFile("explained.yml", harness.Pipeline(body))
	explain := h.Start(append([]string{"explain", "--cluster", "--repo-slug=" + testRepo, "--output=json", file}, flags...)...)
	var sizes struct{ Total quantity.Amounts }
	if code := explain.Wait(); code != 0 || json.Unmarshal([]byte(explain.Stdout()), &sizes) != nil {
		t.Fatalf("explain exited with %d:\n%s", code, explain.Output())
	}
	return sizes.Total
}

func TestAStepThatAsksForNothingGetsWhatItHasNeeded(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	shows := h.Daemon("DRONE_RESOURCE_LEARN=show")
	h.Expect(h.Build(unsized), "success")
	awaitStages(h, shows, 1)
	shown := h.Build(unsized)
	h.Expect(shown, "success")
	h.Contains(harness.Notes(shown.Log("work")), "learn: apply", "learned from 1 build")
	awaitStages(h, shows, 2)
	shows.Stop()
	if got := podMiB(h, shown); got != 100 {
		t.Errorf("under show the pod reserved %dMiB, want the stage total of 100", got)
	}

	before := explained(t, h, unsized).Memory / quantity.MiB
	h.Daemon()
	learned := h.Build(unsized)
	h.Expect(learned, "success")
	h.Contains(harness.Notes(learned.Log("work")), "learned from 2 builds")
	if got := podMiB(h, learned); got < 150 || got > 260 || got != before {
		t.Errorf("under apply the pod reserved %dMiB, and explain said %d; want the same 150 to 260", got, before)
	}

	written := h.Build(strings.Replace(unsized, "image:", "resources: {requests: {memory: 120MiB}}, image:", 1))
	h.Expect(written, "success")
	if got := podMiB(h, written); got != 120 {
		t.Errorf("with a request of 120MiB the pod reserved %d", got)
	}
	h.Apply("{apiVersion: v1, kind: LimitRange, metadata: {name: small}, spec: {limits: [{type: Container, max: {memory: 140Mi}}]}}")
	if got := explained(t, h, unsized).Memory / quantity.MiB; got != 140 {
		t.Errorf("under a LimitRange of 140MiB, explain says %d", got)
	}
}

func TestExecTeachesOnlyWhenAskedAndAPullRequestOnlyItsLike(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	const pullRequest = "--build-event=pull_request"
	// The step's guess is 512MiB.
	isLearned := func(flags ...string) bool {
		got := explained(t, h, unsized, flags...).Memory / quantity.MiB
		return got >= 150 && got <= 260
	}
	for _, c := range []struct {
		flags                []string
		branch, pullRequests bool
	}{{nil, false, false}, {[]string{"--teach", pullRequest}, false, true}, {[]string{"--teach"}, true, true}} {
		if exec := h.Exec(unsized, append(c.flags, "--repo-slug="+testRepo)...); exec.Wait() != 0 {
			t.Fatal(exec.Output())
		}
		if branch, pullRequests := isLearned(), isLearned(pullRequest); branch != c.branch || pullRequests != c.pullRequests {
			t.Errorf("after exec %v, a branch has learned: %t, and a pull request: %t", c.flags, branch, pullRequests)
		}
	}
}

func TestAKillForMemoryRaisesTheNextBuildsRequest(t *testing.T) {
	harness.Repeat(t, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	// A step that has never passed keeps its guess, which a minimum replaces.
	daemon := h.Daemon("DRONE_RESOURCE_MIN_REQUEST_MEMORY=10MiB")
	const hungry = "steps:\n- {name: work, image: alpine, commands: [dd if=/dev/zero of=/dev/null bs=150M count=1]%s}\n"
	h.Expect(h.Build(fmt.Sprintf(hungry, ", resources: {limits: {memory: 120MiB}}")), "failure")
	awaitStages(h, daemon, 1)

	next := h.Build(fmt.Sprintf(hungry, ""))
	h.Expect(next, "success")
	if got := podMiB(h, next); got < 180 || got > 300 {
		t.Errorf("after a kill at 120MiB the pod reserved %d", got)
	}
}

// teach stores a run of the step "work".
func teach(t *testing.T, h *harness.Harness, memory int64) {
	t.Helper()
	key := history.KeyOf(testRepo, "", "", "")
	p := history.New(key)
	p.Add(history.Stage{Key: key, ID: 1 << 40, Ended: time.Now(), Reason: history.Passed, Disk: -1, Steps: []history.Step{
		{Name: "work", Image: "alpine", Reason: history.Passed, Run: need.Run{Elapsed: time.Minute, CPU: 10, Memory: memory}},
	}})
	if _, err := h.Core.ConfigMaps(h.Namespace).Create(t.Context(), store.Object(p), metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
}

func TestUnderTheOldRoleNothingIsLearnedAndOneLineSaysWhy(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	teach(t, h, 300*quantity.MiB)
	daemon := h.DaemonAs(harness.OldRole())
	for range 2 {
		build := h.Build("steps: [{name: work, image: alpine, commands: ['true']}]")
		h.Expect(build, "success")
		if got := podMiB(h, build); got != 512 {
			t.Errorf("the pod reserved %dMiB, want the built-in guess of 512", got)
		}
	}
	awaitStages(h, daemon, 2)
	if got := strings.Count(daemon.Output(), "configmaps"); got != 1 {
		t.Errorf("the log names the permission %d times:\n%s", got, daemon.Output())
	}
}
