//go:build e2e

package e2e

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// figuresIn reads the numbers that a pattern's groups match.
func figuresIn(t *testing.T, text, pattern string) (figures []float64) {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("nothing matches %s in:\n%s", pattern, text)
	}
	for _, group := range match[1:] {
		figure, err := strconv.ParseFloat(group, 64)
		if err != nil {
			t.Fatal(err)
		}
		figures = append(figures, figure)
	}
	return figures
}

func expectWithin15Percent(t *testing.T, what string, got, want float64) {
	t.Helper()
	const rounding = 0.005
	if math.Abs(got-want) > 0.15*want+rounding {
		t.Errorf("%s is reported as %g, want %g within 15%%", what, got, want)
	}
}

// withoutHistory is for a test that counts lines: a second build may have one on what the first has taught.
const withoutHistory = "DRONE_RESOURCE_LEARN=off"

// withoutWaits gives the runner's lines but those that only a busy cluster adds.
func withoutWaits(log string) string {
	return regexp.MustCompile(`(?m)^\[runner\] (waiting .*|Time: .*|.* no node has room for it now: .*)\n`).ReplaceAllString(harness.Notes(log), "")
}

// Other tests share the cores, so the CPU is held against the kernel's account of the process, which time prints.
func TestAStepsMemoryCPUAndWorkspaceAreReportedWithin15Percent(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	daemon := h.Daemon(jsonLogs)
	build := h.Build(`
steps:
- name: write
  image: alpine
  commands: [dd if=/dev/zero of=artifact bs=1M count=20]
- name: busy
  image: alpine
  commands:
  - time -f 'took %e s, %U + %S of CPU' dd if=/dev/zero of=/dev/null bs=200M count=120
  resources: {requests: {cpu: 100, memory: 250MiB}, limits: {memory: 300MiB}}
`)

	h.Expect(build, "success")
	log := build.Log("busy")
	timed := figuresIn(t, harness.Printed(log), `took (\S+) s, (\S+) \+ (\S+) of CPU`)
	needed := figuresIn(t, harness.Notes(log), `Needed (\d+)MiB of memory \(reserved 250MiB\)`)
	expectWithin15Percent(t, "the memory in MiB", needed[0], 200)
	line := awaitStepLine(t, h, daemon, build, "busy")
	expectWithin15Percent(t, "the mean of cores", float64(line.CPUUsed)/1000, (timed[1]+timed[2])/timed[0])
	expectMiB(t, "the workspace", line.Workspace, 17, 23)
}

// Such a container sees the cgroups of the whole node, where a neighbour has used far more.
func TestAPrivilegedStepIsMeasuredByItsOwnCgroup(t *testing.T) {
	harness.Repeat(t, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	build := h.Build(`
steps:
- {name: neighbour, image: alpine, commands: [dd if=/dev/zero of=/dev/null bs=200M count=1]}
- name: privileged
  image: alpine
  privileged: true
  commands: [mount -t tmpfs none /tmp, dd if=/dev/zero of=/tmp/file bs=1M count=60]
`, dronetest.Trusted())

	h.Expect(build, "success")
	used := figuresIn(t, harness.Notes(build.Log("privileged")), `Needed at least (\d+)MiB of memory`)
	expectWithin15Percent(t, "the memory in MiB", used[0], 60)
}

// missized has one step that reserves far too little memory, and one far too much.
const missized = `
steps:
- name: hungry
  image: alpine
  commands: ['dd if=/dev/zero bs=200M count=1 | (head -c1 >/dev/null; sleep 2)']
%s
- name: idle
  image: alpine
  commands: [sleep 2.1]
%s
`

var missizedAtFirst = fmt.Sprintf(missized, "  resources: {requests: {cpu: 200, memory: 32MiB}, limits: {cpu: 200}}", "  resources: {requests: {memory: 512MiB}}")

// yamlAfter gives the whole line that follows a text, as a person would copy it.
func yamlAfter(t *testing.T, text, opening string) string {
	t.Helper()
	match := regexp.MustCompile(regexp.QuoteMeta(opening) + `\n(.*resources: .*)`).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no resources follow %q in:\n%s", opening, text)
	}
	return match[1]
}

func TestAdviceCanBePastedAndThenDrawsNoMore(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon("DRONE_RESOURCE_REQUEST_MEMORY=128MiB", withoutHistory)
	build := h.Build(missizedAtFirst)
	h.Expect(build, "success")
	notes := func(step string) string { return withoutWaits(build.Log(step)) }
	h.Contains(notes("hungry"), "reserved 32MiB", "too little memory")
	h.Contains(notes("idle"), "reserved 512MiB", "too much memory")

	build = h.Build(fmt.Sprintf(missized, yamlAfter(t, notes("hungry"), "with:"), yamlAfter(t, notes("idle"), "with:")))

	h.Expect(build, "success")
	figuresIn(t, notes("hungry"), `^\[runner\] Reserved for this stage: .*\n\[runner\] Needed .*\n$`)
	if trivial := notes("idle"); trivial != "" {
		t.Errorf("a trivial step's log has:\n%s", trivial)
	}
}

func TestExecSuggestsResourcesThatTheServerAccepts(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	run := h.Exec(missizedAtFirst, "--suggest")
	if code := run.Wait(); code != 0 {
		t.Fatalf("exec exited with %d", code)
	}
	for _, bar := range []string{`hungry +\[#+!+ *\] +\d\d\dMiB of 32MiB`, `idle +\[-+\] +\S+ of 512MiB`} {
		figuresIn(t, run.Output(), bar)
	}

	h.Daemon()
	build := h.Build(fmt.Sprintf(missized, yamlAfter(t, run.Output(), `# in step "hungry"`), yamlAfter(t, run.Output(), `# in step "idle"`)))

	h.Expect(build, "success")
	h.Contains(build.Log("hungry"), "Needed ")
	h.Lacks(build.Log("hungry")+build.Log("idle"), "Advice:", "arning:")
}

func TestMeasuringOrOnlyItsLinesCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	const step = "steps:\n- {name: idle, image: alpine, commands: [sleep 2.1], resources: {requests: {memory: 512MiB, cpu: 12}}}\n"
	h.Daemon("DRONE_ENGINE_MEASURE=false")
	silent := h.Daemon("DRONE_ENGINE_SHOW_USAGE=false", "DRONE_RUNNER_LABELS=lines:off", jsonLogs)
	unmeasured, unshown := h.Build(step), h.Build("node: {lines: 'off'}\n"+step)

	h.Expect(unmeasured, "success")
	h.Expect(unshown, "success")
	h.Lacks(unmeasured.Log("idle"), "Needed", "Advice")
	figuresIn(t, withoutWaits(unshown.Log("idle")), `^\[runner\] warning: .*12 is read as millicores.*\n$`)
	if awaitStepLine(t, h, silent, unshown, "idle").Memory <= 0 {
		t.Error("the step was not measured")
	}
}
