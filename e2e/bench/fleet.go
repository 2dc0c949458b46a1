package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/resource"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

const (
	// lessons is how many builds of each pipeline the history has before the measured ones.
	lessons = 5
	// copies is how many builds of each pipeline are offered to the small node at once.
	copies = 4
	// A build with nothing to wait for that has not ended after hangsAfter is lost.
	hangsAfter, queuesFor = 3 * time.Minute, 20 * time.Minute
)

// fleetRun is what became of builds that were offered at once.
type fleetRun struct {
	offered, passed int
	took            time.Duration
	// reserved and used are memory-time, in byte-seconds.
	reserved, used float64
}

func (r fleetRun) overUse() float64 { return r.reserved / r.used }

func (r fleetRun) perMinute() float64 { return float64(r.passed) / r.took.Minutes() }

// fleet compares learned sizes, with no number written, against the last release with correct numbers and with none.
func (b *bench) fleet(r runner) {
	small := b.smallNode()
	release := runner{released, os.Getenv("E2E_RELEASED_BINARY"), harness.FullRole()}
	add := func(label string, value float64) { b.results.add(figure{label: "the fleet: " + label}, ours, value) }
	lost := func(label string, run fleetRun) {
		add(fmt.Sprintf("builds of %d lost with no number written, %s", run.offered, label), float64(run.offered-run.passed))
	}

	b.teach(r)
	learned := b.offer(r, fleetOf(copies, small, false), queuesFor, "DRONE_RESOURCE_LEARN=apply")
	add("memory-time reserved over used, learned (target 1.5 at most)", learned.overUse())
	add("stages a minute on the full node, learned", learned.perMinute())
	lost("learned", learned)

	// The targets are set against written requests that are held to the stage's end.
	const held = "DRONE_RESOURCE_RELEASE=false"
	// With room the last release reserves the sum of the requests. On a full node it falls back to their peak after a minute.
	roomy := b.offer(release, fleetOf(1, "", true), queuesFor, held)
	add("memory-time reserved over used, the last release with written requests, held, and room for them", roomy.overUse())
	add("memory-time reserved, learned over that (target 0.333 at most)", learned.overUse()/roomy.overUse())

	written := b.offer(release, fleetOf(copies, small, true), queuesFor, held)
	add("memory-time reserved over used, the last release with written requests, held, on the full node", written.overUse())
	add("memory-time reserved, learned over that on the full node", learned.overUse()/written.overUse())
	add("stages a minute on the full node, the last release with written requests, held", written.perMinute())
	add("stages a minute on the full node, learned over written (target 2)", learned.perMinute()/written.perMinute())

	lost("the last release", b.offer(release, fleetOf(copies, small, false), hangsAfter))
	if other := os.Getenv(otherVariable); other != "" {
		lost("the other runner", b.offer(runner{theirs, other, harness.OldRole()}, fleetOf(copies, small, false), hangsAfter))
	}
}

// offering is the pipelines of some builds, and the memory-time that they use.
type offering struct {
	pipelines []string
	used      float64
}

func fleetOf(copies int, placement string, written bool) (o offering) {
	for range copies {
		for _, w := range workloads() {
			o.pipelines, o.used = append(o.pipelines, w.yaml(placement, written)), o.used+w.byteSeconds()
		}
	}
	return o
}

// teach runs the first builds on the large node, as under the default of learn: show.
func (b *bench) teach(r runner) {
	daemon := b.daemon(r, 8)
	var builds []*dronetest.Build
	for _, pipeline := range fleetOf(lessons, "", false).pipelines {
		builds = append(builds, b.h.Push(pipeline))
	}
	for _, build := range builds {
		b.h.Expect(build, "success")
	}
	b.h.Until("the history to be written", func() bool { return strings.Count(daemon.Output(), "done with the stage") == len(builds) })
	daemon.Stop()
	b.settle()
}

// offer queues the fleet, and follows it through the API server, so that no figure is the runner's own.
func (b *bench) offer(r runner, fleet offering, limit time.Duration, env ...string) (run fleetRun) {
	var builds []*dronetest.Build
	for _, pipeline := range fleet.pipelines {
		builds = append(builds, b.h.Push(pipeline))
	}
	daemon := b.daemon(r, len(builds), append(env, fmt.Sprintf("DRONE_ENGINE_CONTAINER_START_TIMEOUT=%.0f", queuesFor.Seconds()))...)
	run.offered, run.used = len(builds), fleet.used
	began := time.Now()
	for last := began; len(builds) > 0 && run.took < limit; run.took = time.Since(began) {
		time.Sleep(250 * time.Millisecond)
		held, now := b.reservedMemory(), time.Now()
		run.reserved, last = run.reserved+float64(held)*now.Sub(last).Seconds(), now
		builds = slices.DeleteFunc(builds, func(build *dronetest.Build) bool {
			status := build.Show().Status
			if status == drone.StatusPassing {
				run.passed++
			}
			return status != drone.StatusPending && status != drone.StatusRunning
		})
	}
	b.t.Logf("the fleet under %s: %d of %d passed in %s, and %d hung", r.binary, run.passed, run.offered, run.took.Round(time.Second), len(builds))
	b.cancel(builds)
	daemon.Stop()
	b.settle()
	b.h.AwaitHealth(harness.PressureNode)
	return run
}

// reservedMemory counts as the scheduler does.
func (b *bench) reservedMemory() (sum int64) {
	pods, err := b.h.Core.Pods(b.h.Namespace).List(context.Background(), metav1.ListOptions{})
	b.must(err)
	for _, pod := range pods.Items {
		if pod.Spec.NodeName != "" && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			requests := resource.PodRequests(&pod, resource.PodResourcesOptions{UseStatusResources: true})
			sum += requests.Memory().Value()
		}
	}
	return sum
}
