package usage

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/sizing"
)

const mib = quantity.MiB

func amounts(milli, mebibytes int64) quantity.Amounts {
	return quantity.Amounts{CPU: milli, Memory: mebibytes * mib}
}

// using is a sample of ten seconds.
func using(milli, peak, cache int64) Sample {
	return Sample{Elapsed: 10 * time.Second, CPU: time.Duration(milli) * 10 * time.Millisecond, PeakMemory: peak * mib, Cache: cache * mib}
}

func run(t *testing.T, in sizing.Input, samples ...Sample) ([]Step, sizing.Result) {
	t.Helper()
	in.Minimum, in.Total = in.Minimum.Or(amounts(1, 4)), in.Total.Or(amounts(100, 100))
	sizes, err := sizing.Size(in)
	if err != nil {
		t.Fatal(err)
	}
	steps := make([]Step, len(samples))
	for i, sample := range samples {
		steps[i] = Step{Name: sizes.Steps[i].Name, Sized: sizes.Steps[i], Sample: sample, Passed: true}
	}
	return steps, sizes
}

func runOne(t *testing.T, step sizing.Step, sample Sample) Step {
	t.Helper()
	steps, _ := run(t, sizing.Input{Steps: []sizing.Step{step}}, sample)
	return steps[0]
}

func same(t *testing.T, got, want string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestTheLinePutsUseBesideWhatWasReserved(t *testing.T) {
	sample := using(980, 212, 12)
	sample.Throttled, sample.Workspace = 1230*time.Millisecond, 34*mib
	same(t, Line(runOne(t, sizing.Step{Request: amounts(1000, 250), Limit: amounts(0, 512)}, sample)),
		"Used: peak memory 212MiB (reserved 250MiB, limit 512MiB), including about 12MiB of page cache; "+
			"CPU 9.8s in 10s, mean 0.98 cores (reserved 1000m), throttled 1.2s; workspace 34MiB.")
}

func TestWhatWasNotMeasuredIsNeitherShownNorJudged(t *testing.T) {
	step := runOne(t, sizing.Step{Request: amounts(4000, 4096)}, Sample{Elapsed: time.Minute, CPU: -1, Throttled: -1, PeakMemory: -1, Cache: -1, Workspace: -1})
	same(t, Line(step), "Used: memory not measured; CPU not measured.")
	same(t, Advice(step), "")
	same(t, Suggest([]Step{step}, sizing.Result{}), "No step was measured, so there is nothing to suggest. Only steps with commands are measured.\n")

	step.Sample = Sample{Elapsed: -1, CPU: time.Second, Throttled: -1, PeakMemory: 5 * mib, Cache: -1, Workspace: -1}
	same(t, Line(step), "Used: peak memory 5MiB (reserved 4GiB), page cache included; CPU 1s (reserved 4000m).")
}

func TestUsingFarMoreIsARiskAndRaisesATightLimit(t *testing.T) {
	step := sizing.Step{Request: amounts(500, 100), Limit: amounts(0, 450), Extended: map[corev1.ResourceName]int64{"nvidia.com/gpu": 1}}
	same(t, Advice(runOne(t, step, using(480, 440, 40))), `Advice: this step used 400MiB of memory without page cache but reserved 100MiB, so it may be evicted when the node runs short. Give it:
resources:
  requests:
    cpu: 500
    memory: 512MiB
  limits:
    memory: 512MiB
    nvidia.com/gpu: 1`)
}

func TestAdviceForTheCloneStepGoesUnderClone(t *testing.T) {
	same(t, Advice(runOne(t, sizing.Step{Clone: true, Request: amounts(2000, 0)}, using(120, 50, 0))), `Advice: this step used 120m of CPU on average but reserved 2000m, which other builds cannot use. Set, in the pipeline:
clone:
  resources:
    requests:
      cpu: 150`)
}

func TestAPrivilegedStepIsNeverAdvisedToAskForLess(t *testing.T) {
	privileged := sizing.Step{Privileged: true, Request: amounts(4000, 100)}
	idle := runOne(t, privileged, using(10, 10, 0))
	same(t, Advice(idle), "")
	if line := Line(idle); !strings.Contains(line, "may not be counted") {
		t.Errorf("%q does not say that the figures may be too low", line)
	}
	if advice := Advice(runOne(t, privileged, using(10, 400, 0))); !strings.HasSuffix(advice, "cpu: 4000\n    memory: 512MiB") {
		t.Errorf("want more memory and the same CPU, got:\n%s", advice)
	}
}

func TestSomeStepsDrawNoAdvice(t *testing.T) {
	large := sizing.Step{Request: amounts(4000, 4096)}
	failed, short := runOne(t, large, using(10, 10, 0)), runOne(t, large, using(10, 10, 0))
	failed.Passed, short.Sample.Elapsed = false, time.Second
	shared, _ := run(t, sizing.Input{Steps: make([]sizing.Step, 1), Total: amounts(4000, 4096)}, using(10, 10, 0))
	capped, _ := run(t, sizing.Input{Steps: []sizing.Step{large}, Maximum: amounts(500, 512)}, using(2000, 2000, 0))
	scaled, _ := run(t, sizing.Input{Steps: []sizing.Step{large, {Request: large.Request, After: []int{0}}}, Reserve: sizing.Peak}, using(4000, 4000, 0))
	for name, step := range map[string]Step{
		"failed early": failed, "very short": short, "given a large share": shared[0], "at the maximum": capped[0], "scaled to the peak": scaled[0],
		"tiny":                  runOne(t, sizing.Step{Request: amounts(1, 4)}, using(150, 100, 0)),
		"little to save":        runOne(t, sizing.Step{Request: amounts(200, 128)}, using(1, 1, 0)),
		"over by page cache":    runOne(t, sizing.Step{Request: amounts(0, 256)}, using(1, 2000, 1800)),
		"filled by page cache":  runOne(t, sizing.Step{Request: amounts(0, 2048)}, using(1, 2000, 1800)),
		"held by its CPU limit": runOne(t, sizing.Step{Request: amounts(500, 0), Limit: amounts(500, 0)}, using(520, 1, 0)),
	} {
		if advice := Advice(step); advice != "" {
			t.Errorf("%s: %s", name, advice)
		}
	}
}

func TestAFailedStepIsAdvisedToGrowButNotToShrink(t *testing.T) {
	step := runOne(t, sizing.Step{Request: amounts(4000, 100)}, using(10, 800, 0))
	step.Passed = false
	_, got, _ := strings.Cut(Advice(step), "\n")
	same(t, got, "resources:\n  requests:\n    cpu: 4000\n    memory: 1GiB")
}

func TestAbsurdFiguresDoNotOverflow(t *testing.T) {
	step := runOne(t, sizing.Step{}, Sample{Elapsed: 2 * time.Second, CPU: math.MaxInt64, Throttled: math.MaxInt64, PeakMemory: math.MaxInt64, Workspace: math.MaxInt64})
	if text := Line(step) + Advice(step) + Suggest([]Step{step}, sizing.Result{}); strings.Contains(text, ": -") || !strings.Contains(text, "memory: 320TiB") {
		t.Error(text)
	}
}

func TestSuggestShowsBarsAndTheBlocksToPaste(t *testing.T) {
	in := sizing.Input{Steps: []sizing.Step{
		{Name: "lint", Request: amounts(500, 256)}, {Name: "build\n", Request: amounts(2000, 2048)}, {Name: "test", Request: amounts(100, 128)},
	}}
	large := using(1000, 600, 100)
	large.Workspace = 900 * mib
	same(t, Suggest(run(t, in, using(450, 200, 0), using(1800, 400, 0), large)), `CPU, mean
  lint     [#####               ]  450m of 500m
  build\n  [##################--]  1800m of 2000m
  test     [#!!!!!!!!!          ]  1000m of 100m

Memory, peak with page cache
  lint     [##-                 ]  200MiB of 256MiB
  build\n  [####----------------]  400MiB of 2GiB
  test     [#!!!!!              ]  600MiB of 128MiB

  # used   - reserved, not used   ! used, not reserved

Suggested resources:

# in step "build\n"
resources:
  requests:
    cpu: 2000
    memory: 512MiB

# in step "test"
resources:
  requests:
    cpu: 1000
    memory: 640MiB

# The workspace grew to 900MiB, far more than the pod reserves on disk, so it may be evicted.
# Add to the pipeline's own resources:
resources:
  requests:
    ephemeral-storage: 1536MiB
`)
}
