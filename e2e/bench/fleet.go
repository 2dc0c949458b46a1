package main

import (
	"context"
	"fmt"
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
	// teachingBuilds is how many builds of each pipeline the history has before the measured ones.
	teachingBuilds = 5
	// copies is how many builds of each pipeline are offered to the small node at once.
	copies = 4
	// A build with nothing to wait for that has not ended after hangsAfter is lost.
	hangsAfter, maxQueueWait = 3 * time.Minute, 20 * time.Minute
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

// fleet offers a small node builds with no number written. This runner first learns their sizes, which the old one cannot.
func (b *bench) fleet(r runner) {
	limit, env := hangsAfter, []string(nil)
	if !r.isOld {
		b.teach(r)
		limit, env = maxQueueWait, []string{"DRONE_RESOURCE_LEARN=apply"}
	}
	run := b.offer(r, fleetOf(copies, b.smallNode()), limit, env...)
	b.results.add(figure{label: fmt.Sprintf("the fleet: builds lost, of %d", run.offered)}, r.column, float64(run.offered-run.passed))
	b.results.add(figure{label: "the fleet: stages that pass in a minute", moreIsBetter: true}, r.column, run.perMinute())
	if !r.isOld { // the builds that the old runner loses use an unknown part of their memory-time
		b.results.add(figure{label: "the fleet: memory-time reserved over used"}, r.column, run.overUse())
	}
}

// offering is the pipelines of some builds, and the memory-time that they use.
type offering struct {
	pipelines []string
	used      float64
}

func fleetOf(copies int, placement string) (o offering) {
	for range copies {
		for _, w := range workloads() {
			o.pipelines, o.used = append(o.pipelines, w.yaml(placement)), o.used+w.byteSeconds()
		}
	}
	return o
}

// teach runs the first builds on the large node, as under the default of learn: show.
func (b *bench) teach(r runner) {
	b.command("history", "forget", "--all", "--yes") // what the other runner has learned
	daemon := b.daemon(r, 8)
	var builds []*dronetest.Build
	for _, pipeline := range fleetOf(teachingBuilds, "").pipelines {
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
	daemon := b.daemon(r, len(builds), append(env, fmt.Sprintf("DRONE_ENGINE_CONTAINER_START_TIMEOUT=%.0f", maxQueueWait.Seconds()))...)
	run.offered, run.used = len(builds), fleet.used
	began := time.Now()
	for last := began; len(builds) > 0 && run.took < limit; run.took = time.Since(began) {
		time.Sleep(250 * time.Millisecond)
		held, now := b.reservedMemory(), time.Now()
		run.reserved, last = run.reserved+float64(held)*now.Sub(last).Seconds(), now
		var unfinished []*dronetest.Build
		for _, build := range builds {
			switch build.Show().Status {
			case drone.StatusPassing:
				run.passed++
			case drone.StatusPending, drone.StatusRunning:
				unfinished = append(unfinished, build)
			}
		}
		builds = unfinished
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
