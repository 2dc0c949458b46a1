package main

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drone/drone-go/drone"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/resource"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

const (
	// A build that goes on so long after its last pod got a node hangs, and is lost.
	hangsAfter = 2 * time.Minute
	// firstScored is the first of a pipeline's builds that counts in the memory-time.
	firstScored = 6
)

// fleetQueue keeps builds under way, and follows them through the Drone server and the API server, so that no figure is the runner's own.
type fleetQueue struct {
	bench       *bench
	keepsCaches bool
	began       time.Time
	builds      []*queuedBuild
}

// queuedBuild is a build that has been pushed.
type queuedBuild struct {
	fleetBuild
	handle *dronetest.Build
	// waited is when it was pushed, or last had a pod with no node.
	waited time.Time
	// size is the memory that its first pod with a node reserved, and reserved the byte-seconds of all its pods.
	size     int64
	reserved float64
	// status is empty until it has ended.
	status   string
	attempts int
}

func newFleetQueue(b *bench, r runner) *fleetQueue {
	return &fleetQueue{bench: b, keepsCaches: !r.isOld, began: time.Now()}
}

// run pushes a build whenever another has ended, and returns when all have.
func (q *fleetQueue) run(waiting []fleetBuild) {
	var underWay []*queuedBuild
	for last := time.Now(); len(waiting)+len(underWay) > 0; time.Sleep(250 * time.Millisecond) {
		for len(waiting) > 0 && len(underWay) < inFlightEach*len(workloads()) {
			next := &queuedBuild{fleetBuild: waiting[0], handle: q.bench.h.Push(waiting[0].yaml(q.keepsCaches), waiting[0].options()...), waited: time.Now()}
			waiting, underWay, q.builds = waiting[1:], append(underWay, next), append(q.builds, next)
		}
		now := time.Now()
		q.countPods(now.Sub(last))
		last = now
		for _, build := range underWay {
			build.refresh()
		}
		underWay = slices.DeleteFunc(underWay, func(build *queuedBuild) bool { return build.status != "" })
	}
}

// countPods counts as the scheduler does.
func (q *fleetQueue) countPods(since time.Duration) {
	pods, err := q.bench.h.Core.Pods(q.bench.h.Namespace).List(context.Background(), metav1.ListOptions{})
	q.bench.must(err)
	for _, pod := range pods.Items {
		i := slices.IndexFunc(q.builds, func(b *queuedBuild) bool {
			return strconv.FormatInt(b.handle.Number, 10) == pod.Labels["io.drone.build.number"]
		})
		if i < 0 || failure.HasEnded(&pod) {
			continue
		}
		build, requests := q.builds[i], resource.PodRequests(&pod, resource.PodResourcesOptions{UseStatusResources: true})
		if pod.Spec.NodeName == "" {
			build.waited = time.Now()
			continue
		}
		if build.size == 0 {
			build.size = requests.Memory().Value()
		}
		build.reserved += float64(requests.Memory().Value()) * since.Seconds()
	}
}

func (b *queuedBuild) refresh() {
	shown := b.handle.Show()
	b.attempts = len(shown.Stages[0].Steps) / b.countSteps()
	switch {
	case shown.Status != drone.StatusPending && shown.Status != drone.StatusRunning:
		b.status = shown.Status
	case time.Since(b.waited) > hangsAfter:
		b.status = "hung"
		b.handle.Cancel()
	}
}

// asItRan goes by the cache that the last attempt found.
func (b *queuedBuild) asItRan() fleetBuild {
	log, _ := b.handle.StoredLog(b.phases[0][0].name)
	if strings.Contains(harness.Printed(log), foundCold) {
		return b.whenCold()
	}
	return b.fleetBuild
}

// fleetResult is what became of a fleet's builds.
type fleetResult struct {
	offered, lost, reran, reranWithinSize int
	took                                  time.Duration
	// reserved and used are in byte-seconds. What a lost build or attempt has used does not count.
	reserved, used float64
}

func (q *fleetQueue) result() fleetResult {
	result := fleetResult{offered: len(q.builds), took: time.Since(q.began)}
	for _, build := range q.builds {
		peak, used := build.asItRan().memory()
		q.bench.t.Logf("%s %d: %s in %d attempts; it needed %d MiB and reserved %d MiB, and %.2f times its memory-time",
			build.name, build.number, build.status, build.attempts, peak>>20, build.size>>20, build.reserved/used)
		if build.status != drone.StatusPassing {
			result.lost++
			used = 0
		}
		if build.attempts > 1 {
			result.reran++
		}
		if build.attempts > 1 && peak <= build.size {
			result.reranWithinSize++
		}
		if build.number >= firstScored {
			result.reserved, result.used = result.reserved+build.reserved, result.used+used
		}
	}
	return result
}
