//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// awaitPod waits for a state of a build's pod, with its requests as they are now.
func awaitPod(h *harness.Harness, build *dronetest.Build, what string, done func(*corev1.Pod) bool) {
	name := h.Pod(build).Name
	h.Until("the pod "+what, func() bool {
		pod, err := h.Core.Pods(h.Namespace).Get(context.Background(), name, metav1.GetOptions{})
		return err == nil && done(pod)
	})
}

// awaitGranted waits until the kubelet has given a build's pod between so many MiB, and it asks for no more.
func awaitGranted(h *harness.Harness, build *dronetest.Build, least, most int64) {
	awaitPod(h, build, fmt.Sprintf("to have %d to %dMiB", least, most), func(pod *corev1.Pod) bool {
		var granted int64
		for _, status := range pod.Status.ContainerStatuses {
			granted += status.AllocatedResources.Memory().Value()
		}
		asked := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
		return asked.Memory().Value() == granted && granted >= least*quantity.MiB && granted <= most*quantity.MiB
	})
}

// takeMemory is a command after which a step holds so much more until its end.
func takeMemory(mebibytes int) string {
	return fmt.Sprintf("dd if=/dev/zero bs=%dM count=1 2>/dev/null | sleep 3600 &", mebibytes)
}

func TestAPodGrowsWithItsStepAndKeepsOthersAwayWhileItsNodeIsFull(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	placement, witness := h.FaultNode(harness.PressureNode), h.Witness()
	h.Daemon()
	endNeighbour, takeMore, endHungry, endTail := witness.Hold("neighbour"), witness.Hold("more"), witness.Hold("hungry"), witness.Hold("tail")
	alone := func(name string, mebibytes int) *dronetest.Build {
		return h.Build(placement + fmt.Sprintf("steps: [{name: %s, image: alpine, commands: [%q], resources: %s}]", name, witness.Command(name), requesting(20, mebibytes)))
	}
	neighbour := alone("neighbour", 500)
	build := h.Build(placement + fmt.Sprintf(`
steps:
- {name: hungry, image: alpine, commands: [%q, %q, %q, %q], resources: %s}
- {name: tail, image: alpine, commands: [%q], resources: %s}
`, takeMemory(160), witness.Command("more"), takeMemory(240), witness.Command("hungry"), requesting(20, 20), witness.Command("tail"), requesting(20, 100)))
	witness.Wait("neighbour")
	awaitGranted(h, build, 170, 220)
	build.WaitLive("hungry", "The pod has grown with this step, from 120MiB")

	takeMore()
	build.WaitLive("hungry", "as its node is full")
	small := alone("small", 100) // it would fit beside what the node has granted
	small.WaitLive("small", "Insufficient memory")

	endHungry()
	awaitGranted(h, build, 100, 102)
	h.Expect(small, "success")
	endTail()
	endNeighbour()
	h.Expect(build, "success")
	h.Expect(neighbour, "success")
}

// forge is a command with which a pipeline's first step reports figures as its launcher does.
func forge(figures string) string {
	return `read -r _ token _ </run/drone-scripts/steps/1.sh; awk -v t=$token 'BEGIN {printf "%cdrone:%s used ` + figures + `%c", 30, t, 10}'`
}

// The neighbour only claims its memory. On a node that is really full, the kubelet would now and then act first.
func TestAPodThatOverrunsItsNodeMakesWayForItsNeighbour(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	placement, witness := h.FaultNode(harness.PressureNode), h.Witness()
	h.Daemon()
	endNeighbour := witness.Hold("neighbour")
	neighbour := h.Build(placement + fmt.Sprintf("steps: [{name: modest, image: alpine, commands: [%q, %q], resources: %s}]",
		"while sleep 0.5; do "+forge("held=470000000 using=470000000")+"; done &", witness.Command("neighbour"), requesting(20, 500)))
	witness.Wait("neighbour")
	greedy := h.Build(placement + fmt.Sprintf("steps: [{name: greedy, image: alpine, commands: [%q], resources: %s}]",
		"if [ $DRONE_STAGE_ATTEMPT = 1 ]; then "+takeMemory(500)+" wait; fi", requesting(20, 100)))

	h.Until("the second attempt", func() bool { return len(greedy.Stage().Steps) == 2 })
	endNeighbour()
	h.Expect(neighbour, "success")
	h.ExpectSteps(neighbour, "modest: success")
	h.Expect(greedy, "success")
	h.Contains(greedy.Step("greedy (attempt 1)").Error, "given up to spare other builds", `step "greedy" used`, "as attempt 2 of 4")
	h.Contains(harness.Notes(greedy.Log("greedy")), "raised for the rerun")
}

func TestAStepThatForgesItsUseGetsNoMoreThanItsNodeAndItsPodStillShrinks(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	placement, witness := h.FaultNode(harness.PressureNode), h.Witness()
	h.Daemon()
	endLiar, endTail := witness.Hold("liar"), witness.Hold("tail")
	build := h.Build(placement + fmt.Sprintf(`
steps:
- {name: liar, image: alpine, commands: [%q, %q], resources: %s}
- {name: tail, image: alpine, commands: [%q], resources: %s}
`, forge("held=1300000000"), witness.Command("liar"), requesting(20, 20), witness.Command("tail"), requesting(20, 100)))

	build.WaitLive("liar", "as its node cannot give that much")
	awaitGranted(h, build, 600, 1024)
	endLiar()
	awaitGranted(h, build, 100, 102)

	endTail()
	h.Expect(build, "success")
}

func TestAStepsRequestSetsItsOOMScoreOnlyWhenItsContainerIsCreated(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon("DRONE_ENGINE_START=auto")
	witness, names, body := h.Witness(), []string{"first", "late", "gated"}, "resources: {reserve: peak}\nsteps:\n"
	for i, name := range names {
		body += fmt.Sprintf("- {name: %s, image: alpine, pull: %s, commands: [%q, %q], resources: %s}\n",
			name, []string{"if-not-exists", "always"}[i%2], witness.Command(name), "echo score=$(cat /proc/self/oom_score_adj)", requesting(20, 320-10*i))
	}
	ends := []func(){witness.Hold(names[0]), witness.Hold(names[1]), witness.Hold(names[2])}
	build := h.Build(body)

	// The late step gets the request ahead of its turn, and the one at the gate during it.
	for i, holder := range []string{"late", "late", "gated"} {
		witness.Wait(names[i])
		awaitPod(h, build, "to hold its memory in "+holder, func(pod *corev1.Pod) bool {
			return slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
				return status.Name == holder && status.Resources != nil && status.Resources.Requests.Memory().Value() >= 290*quantity.MiB
			})
		})
		ends[i]()
	}

	h.Expect(build, "success")
	var scores []int
	for _, name := range names {
		_, printed, _ := strings.Cut(build.Log(name), "\nscore=")
		score, err := strconv.Atoi(strings.SplitN(printed, "\n", 2)[0])
		if err != nil {
			t.Fatal(err)
		}
		scores = append(scores, score)
	}
	t.Log("oom_score_adj of", names, "is", scores)
	if first, late, gated := scores[0], scores[1], scores[2]; late > first+2 || gated <= late {
		t.Error("want the late step's score to be that of the first, and the gated step's to stay higher")
	}
}

func TestAPodKeepsOnlyWhatEndedStepsHaveLeftInMemory(t *testing.T) {
	harness.Repeat(t, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	witness := h.Witness()
	endTail := witness.Hold("tail")
	build := h.Build(fmt.Sprintf(`
volumes: [{name: fast, temp: {medium: memory}}]
steps:
- name: unpack
  image: alpine
  volumes: [{name: fast, path: /fast}]
  commands: [dd if=/dev/zero of=/fast/data bs=1M count=60, dd if=/dev/zero of=/dev/shm/data bs=1M count=40]
  resources: %s
- {name: tail, image: alpine, commands: [%q], resources: %s}
`, requesting(20, 300), witness.Command("tail"), requesting(20, 100)), dronetest.Trusted())

	awaitGranted(h, build, 200, 205)

	endTail()
	h.Expect(build, "success")
}
