package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// daemon asks for so little CPU, and guesses so little memory, that every stage fits on one node.
func (b *bench) daemon(r runner, capacity int, env ...string) *harness.Daemon {
	return b.h.DaemonAs(r.role, append(env, fmt.Sprint("DRONE_RUNNER_CAPACITY=", capacity), "DRONE_RESOURCE_REQUEST_CPU=10", "DRONE_RESOURCE_MAX_REQUEST_MEMORY=100MiB")...)
}

func (b *bench) push(count int, body string) (builds []*dronetest.Build) {
	for range count {
		builds = append(builds, b.h.Build(body))
	}
	return builds
}

func (b *bench) cancel(builds []*dronetest.Build) {
	for _, build := range builds {
		build.Cancel()
	}
	b.settle()
}

// load times the stages from the first that the server gives out to the last report.
func (b *bench) load(r runner) {
	const stages = 20
	api := b.h.APIProxy(r.role)
	earlier := len(b.h.Calls(dronetest.Accept))
	builds := b.push(stages, "steps:\n"+trivialSteps(1, 5, ""))
	daemon := b.daemon(r, stages, api.Env)
	for _, build := range builds {
		b.h.Expect(build, "success")
	}
	ends := b.h.Calls(dronetest.EndStage)
	took := ends[len(ends)-1].At.Sub(b.h.Calls(dronetest.Accept)[earlier].At)
	b.settle()
	daemon.Stop()
	b.results.add(figure{label: "20 stages at once: stages a minute", target: 2, moreIsBetter: true}, r.column, stages/took.Minutes())
	b.results.add(figure{label: "20 stages at once: API requests for each", target: 1}, r.column, float64(api.Count(""))/stages)
	b.t.Logf("requests of %s: %v", r.binary, countByKind(api))
}

func countByKind(api *harness.APIProxy) map[string]int {
	counts := map[string]int{}
	for _, request := range api.Requests("") {
		counts[request.Kind]++
	}
	return counts
}

// cpuWindow holds one renewal of each stage's lease.
const cpuWindow = 10 * time.Second

// footprint keeps stages in flight that print a line a second, with a second step waiting.
func (b *bench) footprint(r runner) {
	const body = "steps:\n- {name: print, image: alpine, commands: ['while echo tick; do sleep 1; done']}\n"
	daemon := b.daemon(r, 40)
	var builds []*dronetest.Build
	for _, stages := range []int{4, 40} {
		builds = append(builds, b.push(stages-len(builds), body+trivialSteps(2, 2, ""))...)
		for _, build := range builds {
			build.WaitLive("print", "tick")
		}
		before, began := b.stat(daemon), time.Now()
		time.Sleep(cpuWindow)
		after, took := b.stat(daemon), time.Since(began)
		label := fmt.Sprintf("the daemon with %d stages in flight: ", stages)
		b.results.add(figure{label: label + "resident memory", unit: "MiB"}, r.column, float64(after.ResidentMemory())/(1<<20))
		b.results.add(figure{label: label + "CPU", unit: "millicores"}, r.column, 1000*(after.CPUTime()-before.CPUTime())/took.Seconds())
	}
	b.cancel(builds)
	daemon.Stop()
}

func (b *bench) stat(daemon *harness.Daemon) procfs.ProcStat {
	process, err := procfs.NewProc(daemon.PID())
	b.must(err)
	stat, err := process.Stat()
	b.must(err)
	return stat
}

// fit offers a node more stages than it can hold, each of five steps in a row that ask for 15% of its CPU.
func (b *bench) fit(r runner) {
	const offered = 8
	node, err := b.h.Core.Nodes().Get(context.Background(), harness.PressureNode, metav1.GetOptions{})
	b.must(err)
	request := fmt.Sprintf(", resources: {requests: {cpu: %d}}", node.Status.Allocatable.Cpu().MilliValue()*15/100)
	body := b.smallNode() + "steps:\n- {name: hold, image: alpine, commands: [sleep 600]" + request + "}\n" + trivialSteps(2, 5, request)
	daemon := b.daemon(r, offered)
	for _, reserve := range []string{"sum", "peak"} {
		builds, placed := b.push(offered, "resources: {reserve: "+reserve+"}\n"+body), 0
		for _, build := range builds {
			if b.h.WaitPod(build, "to come before the scheduler", schedulerHasDecided).Spec.NodeName != "" {
				placed++
			}
		}
		b.results.add(figure{label: "stages that fit on a node under `" + reserve + "`", moreIsBetter: true}, r.column, float64(placed))
		b.cancel(builds)
	}
	daemon.Stop()
}

func schedulerHasDecided(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
}
