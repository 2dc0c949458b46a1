//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

const jsonLogs = "DRONE_LOG_FORMAT=json"

// stepLine is the daemon's line about a step's end. A figure that was not measured is -1.
type stepLine struct {
	Message    string `json:"msg"`
	Build      int64
	Step       string
	Seconds    float64
	CPUUsed    int64 `json:"cpu.used"`
	CPUNeeded  int64 `json:"cpu.needed"`
	LowerBound bool  `json:"cpu.lower_bound"`
	Memory     int64 `json:"memory.used"`
	Workspace  int64
	Layers     int64
	Kills      int64 `json:"oom_kills"`
}

func awaitStepLine(t *testing.T, h *harness.Harness, daemon *harness.Daemon, build *dronetest.Build, step string) (found stepLine) {
	t.Helper()
	h.Until("the daemon's line on "+step, func() bool {
		for line := range strings.Lines(daemon.Output()) {
			found = stepLine{CPUUsed: -1, CPUNeeded: -1, Memory: -1, Workspace: -1, Kills: -1}
			if json.Unmarshal([]byte(line), &found) == nil && found.Message == "done with the step" && found.Build == build.Number && found.Step == step {
				return true
			}
		}
		return false
	})
	t.Logf("%+v", found)
	return found
}

func expectMiB(t *testing.T, what string, bytes, least, most int64) {
	t.Helper()
	if bytes < least*quantity.MiB || bytes > most*quantity.MiB {
		t.Errorf("%s is %.1f MiB, want %d to %d", what, float64(bytes)/float64(quantity.MiB), least, most)
	}
}

// holding is a command that has so many MiB in use until another ends. dd blocks on the pipe.
func holding(mib int, until string) string {
	return fmt.Sprintf("dd if=/dev/zero bs=%dM count=1 | (head -c1 >/dev/null; %s)", mib, until)
}

// awaitReport waits for the launcher to report a figure of at least so much, which only the container's own log shows.
func awaitReport(h *harness.Harness, build *dronetest.Build, container, name string, least int64) {
	pod := h.Pod(build)
	h.Until(fmt.Sprint("a report of ", name, " from ", container), func() bool {
		// The node serves no log until it has started all containers.
		text, _ := h.Core.Pods(h.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: container}).DoRaw(context.Background())
		log := string(text)
		var figure int64
		_, err := fmt.Sscanf(log[max(strings.LastIndex(log, " "+name+"="), 0):], " "+name+"=%d", &figure)
		return err == nil && figure >= least
	})
}

func TestMemoryIsWhatAStepHeldAndNotItsPageCache(t *testing.T) {
	harness.Repeat(t, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	daemon := h.Daemon(jsonLogs)
	build := h.Build(fmt.Sprintf(`
steps:
- {name: both, image: debian, commands: [%q, dd if=/dev/zero of=big bs=1M count=1024, rm big]}
- {name: cache, image: alpine, commands: [dd if=/dev/zero of=big bs=1M count=400, sleep 2, rm big]}
- {name: brief-cache, image: lab/bash, commands: [dd if=/dev/zero of=big bs=1M count=100, rm big]}
- {name: brief-peak, image: alpine, commands: [dd if=/dev/zero of=/dev/null bs=100M count=1]}
`, holding(300, "sleep 3")))

	h.Expect(build, "success")
	for step, want := range map[string][2]int64{"both": {255, 345}, "cache": {0, 15}, "brief-cache": {0, 15}, "brief-peak": {85, 115}} {
		expectMiB(t, "the memory of "+step, awaitStepLine(t, h, daemon, build, step).Memory, want[0], want[1])
		h.Lacks(build.Log(step), "\x1e")
	}
}

// Waiting at a limit shows under both kinds of cgroup, and waiting for a neighbour only under v2.
func TestCPUNeedLeavesOutTheTimeThatAStepWasKeptWaiting(t *testing.T) {
	harness.Repeat(t, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	daemon := h.Daemon(jsonLogs)
	// The counter has the launcher's start too, so by itself it could end the step after a few periods.
	const spinFor3s = `timeout 3 sh -c 'while :; do :; done' || :`
	const untilThrottledFor3s = `until grep -Eqs '^throttled_(time ([3-9].{9}|.{11})|usec ([3-9].{6}|.{8}))' /sys/fs/cgroup/cpu.stat /sys/fs/cgroup/cpu/cpu.stat; do :; done`
	// The light step gets a twentieth of one emulated core, and needs a second of it to dwarf the launcher's readings.
	const spin = `taskset 1 timeout %d sh -c 'while :; do :; done' || :`
	build := h.Build(fmt.Sprintf(`
steps:
- {name: limited, image: alpine, commands: [%q, %q], resources: {limits: {cpu: 30}}}
- {name: heavy, image: alpine, detach: true, privileged: true, depends_on: [limited], commands: [touch busy, %q], resources: {requests: {cpu: 300}}}
- name: light
  image: alpine
  depends_on: [limited]
  commands: ['until [ -e busy ]; do sleep 0.1; done', %q, 'test -e /sys/fs/cgroup/cpu.pressure && echo has pressure || :']
  resources: {requests: {cpu: 50}}
`, spinFor3s, untilThrottledFor3s, fmt.Sprintf(spin, 600), fmt.Sprintf(spin, 20)), dronetest.Trusted())

	h.Expect(build, "success")
	limited, light := awaitStepLine(t, h, daemon, build, "limited"), awaitStepLine(t, h, daemon, build, "light")
	if limited.CPUUsed > 40 || float64(limited.CPUNeeded+1) < float64(limited.CPUUsed)*(1+0.8/limited.Seconds) {
		t.Errorf("a step of %g s that was throttled for one of them used %dm and needs %dm", limited.Seconds, limited.CPUUsed, limited.CPUNeeded)
	}
	h.Contains(harness.Notes(build.Log("limited")), "its CPU limit of 30m held this step back")
	h.Lacks(build.Log("light"), "held this step back")
	if heavy := awaitStepLine(t, h, daemon, build, "heavy"); heavy.CPUUsed <= light.CPUUsed || !heavy.LowerBound {
		t.Errorf("the privileged neighbour, which was dismissed, has %+v", heavy)
	}
	seesWaiting := strings.Contains(harness.Printed(build.Log("light")), "has pressure")
	if light.CPUUsed > 400 || light.LowerBound == seesWaiting || seesWaiting && (light.CPUNeeded < 600 || light.CPUNeeded > 1150) {
		t.Errorf("a busy thread beside a heavier one used %dm and needs %dm (a lower bound: %t)", light.CPUUsed, light.CPUNeeded, light.LowerBound)
	}
}

func TestAStepThatIsKilledOrEvictedKeepsItsLastFigures(t *testing.T) {
	harness.Repeat(t, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	daemon := h.Daemon(jsonLogs)
	witness := h.Witness()
	grow, remove := witness.Hold("grow"), witness.Hold("remove")
	build := h.Build(fmt.Sprintf(`
rerun: 0
steps:
- {name: killed, image: alpine, failure: ignore, commands: [%q], resources: {limits: {memory: 100MiB}}}
- {name: evicted, image: alpine, commands: [dd if=/dev/zero of=big bs=1M count=20, %q, rm big, %q]}
`, holding(40, witness.Command("grow")+"; "+eatMemory), witness.Command("remove"), holding(60, "sleep 600")))
	witness.Wait("grow")
	awaitReport(h, build, "killed", "held", 35*quantity.MiB)
	grow()
	witness.Wait("remove")
	awaitReport(h, build, "evicted", "most_kib", 17<<10)
	remove()
	awaitReport(h, build, "evicted", "held", 53*quantity.MiB)

	if err := h.Core.Pods(h.Namespace).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: h.Pod(build).ObjectMeta}); err != nil {
		t.Fatal(err)
	}

	h.Expect(build, "error")
	killed, evicted := awaitStepLine(t, h, daemon, build, "killed"), awaitStepLine(t, h, daemon, build, "evicted")
	expectMiB(t, "the killed step's memory", killed.Memory, 35, 100)
	expectMiB(t, "the evicted step's memory", evicted.Memory, 51, 69)
	expectMiB(t, "the workspace's highest size", evicted.Workspace, 17, 23)
	if killed.Kills < 1 || evicted.Kills != 0 || killed.CPUUsed < 0 || evicted.CPUUsed < 0 {
		t.Errorf("the killed step has %+v, and the evicted one %+v", killed, evicted)
	}
}

// Under cgroup v1 the service outlives the kill, and under v2 it does not.
func TestAKillInsideAServiceWithCommandsIsKnownWhenAStepFailsOfIt(t *testing.T) {
	harness.Repeat(t, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	daemon := h.Daemon(jsonLogs)
	build := h.Build(`
services:
- name: cache
  image: alpine
  commands: [mkfifo socket, 'dd if=/dev/zero of=socket bs=100M count=1 || sleep 600']
  resources: {limits: {memory: 32MiB}}
steps:
- {name: test, image: alpine, commands: ['until [ -p socket ]; do sleep 0.1; done', cat socket, exit 1]}
`)

	h.Expect(build, "failure")
	for _, step := range []string{"cache", "test"} {
		h.Contains(harness.Notes(build.Log(step)), `service "cache"`, "ran out of memory", "32MiB")
	}
	if kills := awaitStepLine(t, h, daemon, build, "cache").Kills; kills < 1 {
		t.Errorf("the service has %d kills", kills)
	}
}

func TestPostgreSQLLosesABackendAndASoundServiceRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	daemon := h.Daemon(jsonLogs)
	build := h.Build(`
services:
- {name: db, image: postgres, environment: {POSTGRES_PASSWORD: open}, ready: {port: 5432}, resources: {requests: {cpu: 400}, limits: {memory: 128MiB}}}
- {name: web, image: lab/service, ready: {port: 8080}}
steps:
- name: test
  image: postgres
  environment: {PGPASSWORD: open}
  commands: ["until [ -s /run/drone-scripts/services/1 ]; do sleep 0.1; done", "psql -h db -U postgres -c \"SELECT length(repeat('x', n)) FROM generate_series(500000000, 500000000) n\""]
`)

	h.Expect(build, "failure")
	h.Contains(harness.Printed(build.Log("test")), "server closed the connection")
	for _, step := range []string{"db", "test"} {
		h.Contains(harness.Notes(build.Log(step)), `service "db"`, "ran out of memory", "128MiB")
	}
	h.Lacks(harness.Notes(build.Log("test")), `service "web"`)
	db, web := awaitStepLine(t, h, daemon, build, "db"), awaitStepLine(t, h, daemon, build, "web")
	if db.Kills < 1 || web.Kills > 0 {
		t.Errorf("the database has %d kills, and the sound service %d", db.Kills, web.Kills)
	}
	// PostgreSQL has changed its user, so only the step can have passed this on.
	expectMiB(t, "the database's memory", db.Memory, 5, 128)
}

// metricsShow reports whether metrics.k8s.io has figures of the pod's containers, each above so much memory.
func metricsShow(t *testing.T, h *harness.Harness, pod string, containers int, least int64) bool {
	t.Helper()
	found, err := metricsclient.NewForConfigOrDie(h.Config).PodMetricses(h.Namespace).Get(t.Context(), pod, metav1.GetOptions{})
	if err != nil {
		return false
	}
	small := func(c metricsv1beta1.ContainerMetrics) bool { return c.Usage.Memory().Value() < least }
	return len(slices.DeleteFunc(found.Containers, small)) == containers
}

// A policy's probes take the place of the runner's, and one fails as it would with no shell. The test is
// alone because metrics-server drops a node that takes 10 s to answer, as one with all other tests on it does.
func TestAContainerThatNoProbeRunsInIsMeasuredByMetricsServer(t *testing.T) {
	h := harness.New(t, harness.Alone())
	api := h.APIProxy(harness.FullRole())
	h.Setenv("DRONE_POLICY_FILE", h.WriteFile("policy.yml", "name: default\npatch: {spec: {containers: ["+
		"{name: service, readinessProbe: {exec: {command: ['true']}}}, {name: plugin, readinessProbe: {exec: {command: [no-shell]}}}]}}"))
	daemon := h.Daemon(jsonLogs, api.Env)
	witness := h.Witness()
	release := witness.Hold("plugin")
	build := h.Build(fmt.Sprintf(`
services:
- {name: service, image: alpine, command: [sh, -c, %q]}
steps:
- {name: plugin, image: alpine, command: [sh, -c, %q]}
`, holding(50, "sleep 600"), holding(100, witness.Command("plugin"))))
	witness.Wait("plugin")
	h.Until("metrics-server to show both", func() bool { return metricsShow(t, h, h.Pod(build).Name, 2, 50*quantity.MiB) })
	list := "get /apis/metrics.k8s.io/v1beta1/namespaces/" + h.Namespace + "/pods"
	before := api.Count(list)
	// The lists are 10 s apart, and a step first looks at one 10 s after the runner has seen it start.
	h.Until("both steps to have seen a newer list", func() bool { return api.Count(list) >= before+3 })

	release()

	h.Expect(build, "success")
	for step, mib := range map[string]int64{"service": 50, "plugin": 100} {
		line := awaitStepLine(t, h, daemon, build, step)
		expectMiB(t, "the memory of the "+step, line.Memory, mib*85/100, mib*115/100)
		if line.CPUUsed < 0 || !line.LowerBound {
			t.Errorf("the %s used %dm of CPU (a lower bound: %t)", step, line.CPUUsed, line.LowerBound)
		}
	}
}

// The plugin has freed its memory when it is released, so that its figure is right however late a busy node starts the probe.
// It is in the middle of a line and of a card meanwhile. The privileged one sees the cgroups of the whole node.
func TestUnderTheOldRoleEveryContainerIsMeasuredFromItsOwnCgroup(t *testing.T) {
	harness.Repeat(t, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	daemon := h.DaemonAs(harness.OldRole(), jsonLogs)
	witness := h.Witness()
	release := witness.Hold("plugin")
	plugin := "printf 'half a ' >&2; printf '\x1b]1338;eyJkYXRhI' >$DRONE_CARD_PATH; { " + holding(300, "sleep 3") + "; } 2>/dev/null; " +
		witness.Command("plugin") + " >/dev/null; echo 'jp7ImEiOjF9fQ==\x1b]0m' >$DRONE_CARD_PATH; echo line >&2"
	build := h.Build(fmt.Sprintf(`
clone: {}
services:
- {name: privileged, image: "docker:dind", privileged: true, command: [sh, -c, %q]}
steps:
- {name: plugin, image: alpine, command: [sh, -c, %q]}
- {name: no-shell, image: lab/noshell}
`, "mkdir /var/lib/docker/network; head -c 20971520 /dev/zero >/var/lib/docker/layer; "+holding(60, "sleep 600"), plugin), dronetest.Trusted())
	witness.Wait("plugin")
	awaitReport(h, build, "plugin", "peak", 300*quantity.MiB)
	awaitReport(h, build, "privileged", "held", 60*quantity.MiB)
	awaitReport(h, build, "privileged", "layers_kib", 20<<10)

	release()

	h.Expect(build, "success")
	for step, want := range map[string][2]int64{"clone": {0, 30}, "plugin": {255, 345}, "privileged": {51, 75}} {
		line := awaitStepLine(t, h, daemon, build, step)
		expectMiB(t, "the memory of "+step, line.Memory, want[0], want[1])
		if line.CPUUsed < 0 || line.Memory == 0 {
			t.Errorf("%s has %+v", step, line)
		}
	}
	expectMiB(t, "what is in Docker's folder", awaitStepLine(t, h, daemon, build, "privileged").Layers, 20, 23)
	h.HasLines(build.Log("no-shell"), "hello-without-a-shell")
	if line := awaitStepLine(t, h, daemon, build, "no-shell"); line.Memory >= 0 {
		t.Errorf("an image with no shell has the figures %+v", line)
	}
	// The end of the card's line may come between the halves, as it would in a terminal.
	printed := strings.ReplaceAll(harness.Printed(build.Log("plugin")), "\n", "")
	if card := build.Card("plugin"); printed != "half a line" || card != `{"a":1}` {
		t.Errorf("the plugin has printed %q, and has the card %q", printed, card)
	}
}
