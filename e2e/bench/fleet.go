package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

const (
	// standstill is how long another workload fills the nodes, half-way through the fleet.
	standstill = 2 * time.Minute
	// leftFreeMiB is the memory that it leaves on each node: enough for a pod that has given up its size.
	leftFreeMiB = 150
	// onSmallNodes is the one policy of every runner. It writes no size.
	onSmallNodes = "{kind: policy, name: default, node_selector: {lab/size: small}, tolerations: [{key: lab/faults, operator: Exists}]}"
)

func smallNodes() []string { return []string{harness.PressureNode, harness.MortalNode} }

// fleet gives the small nodes builds with no number written and no history.
func (b *bench) fleet(r runner) {
	if os.Getenv(dronetest.BinaryVariable) != "" {
		b.t.Logf("the fleet is left out: the real server would give every pull request the pipeline of the first")
		return
	}
	b.h.Kubectl(append([]string{"label", "--overwrite", "nodes"}, append(smallNodes(), "lab/size=small")...)...)
	b.addFleet("the fleet", r, b.offerFleet(r, ""))
	if r.column == theirs && !r.isOld {
		b.addFleet("the fleet under `learn: apply`", r, b.offerFleet(r, ", DRONE_RESOURCE_LEARN: apply"))
	}
}

func (b *bench) addFleet(label string, r runner, run fleetResult) {
	add := func(f figure, value float64) {
		f.label = label + ": " + f.label
		b.results.add(f, r.column, value)
	}
	add(figure{label: fmt.Sprintf("builds lost, of %d", run.offered)}, float64(run.lost))
	add(figure{label: "builds that ran again"}, float64(run.reran))
	add(figure{label: "those of them that had stayed within their size"}, float64(run.reranWithinSize))
	add(figure{label: "stages that pass in a minute", moreIsBetter: true}, float64(run.offered-run.lost)/run.took.Minutes())
	add(figure{label: "memory-time reserved over used, from a pipeline's sixth build"}, run.reserved/run.used)
}

func (b *bench) offerFleet(r runner, env string) fleetResult {
	b.deleteClaims()
	b.must(b.h.Core.ConfigMaps(b.h.Namespace).DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "io.drone.history"}))
	for _, node := range smallNodes() {
		b.h.AwaitHealth(node)
	}
	uninstall := b.install(r, env)
	queue, builds := newFleetQueue(b, r), fleetBuilds()
	queue.run(builds[:len(builds)/2])
	b.deletePods()
	b.deleteClaims()
	b.fillSmallNodes()
	queue.run(builds[len(builds)/2:])
	result := queue.result()
	uninstall()
	b.deletePods()
	return result
}

// fleetValues are those of docs/deploying.md, with a storage class for the cache. The small nodes have less disk than the chart's 1GiB.
const fleetValues = `
rbac: {resize: true, metrics: true}
policies: [%s]
env: {DRONE_CACHE_STORAGE_CLASS: %s, DRONE_CACHE_SIZE: 100MiB, DRONE_RESOURCE_REQUEST_EPHEMERAL_STORAGE: 10MiB%s}
`

// install uses the runner's own chart. The old runner has no chart here, and no cache.
func (b *bench) install(r runner, env string) (uninstall func()) {
	if r.isOld {
		daemon := b.h.DaemonAs(r.role, "DRONE_POLICY_FILE="+b.h.WriteFile("small.yml", onSmallNodes))
		return func() { daemon.Stop() }
	}
	release := b.h.ReleaseOf(cmp.Or(r.source, "."), r.binary)
	release.Upgrade(fmt.Sprintf(fleetValues, onSmallNodes, b.storage().Class, env))
	b.h.Until("the runner to be ready", func() bool {
		names, settled := release.Replicas()
		return len(names) > 0 && settled
	})
	return release.Uninstall
}

// fillSmallNodes starts a pod on each that reserves nearly all of it, uses most of that, and ends after the standstill.
func (b *bench) fillSmallNodes() {
	for _, name := range smallNodes() {
		node, err := b.h.Core.Nodes().Get(context.Background(), name, metav1.GetOptions{})
		b.must(err)
		mib := node.Status.Allocatable.Memory().Value()>>20 - leftFreeMiB
		b.h.AwaitHealth(name)
		b.h.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: other-workload-%[1]s}, spec: {nodeName: %[1]s, restartPolicy: Never, tolerations: [{operator: Exists}],
  containers: [{name: hold, image: alpine, command: [sh, -c, %[2]q], resources: {requests: {memory: %[3]dMi}}}]}}`, name, hold(fmt.Sprint(mib*4/5), int64(standstill.Seconds())), mib))
	}
}

func (b *bench) deleteClaims() {
	b.must(b.h.Core.PersistentVolumeClaims(b.h.Namespace).DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}

// deletePods is for those that the old runner leaves, and the other workload's.
func (b *bench) deletePods() {
	b.must(b.h.Core.Pods(b.h.Namespace).DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	b.settle()
}
