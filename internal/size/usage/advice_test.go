package usage

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

const mib = quantity.MiB

func amounts(milli, mebibytes int64) quantity.Amounts {
	return quantity.Amounts{CPU: milli, Memory: mebibytes * mib}
}

// needing is a sample of ten seconds without a wait, on cgroup v2. Its page cache is large, and never counts.
func needing(milli, mebibytes int64) Sample {
	return Sample{Elapsed: 10 * time.Second, CPU: time.Duration(milli) * 10 * time.Millisecond, Memory: mebibytes * mib, PeakMemory: (mebibytes + 2000) * mib}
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
		steps[i] = ending{Sample: sample, Passed: true}.of(sizes.Steps[i])
	}
	return steps, sizes
}

// ending is how a step ended.
type ending struct {
	Sample              Sample
	Passed, OutOfMemory bool
}

func (e ending) of(sized sizing.Sized) Step {
	facts := need.Facts{
		Use: e.Sample.Use(), Elapsed: e.Sample.Elapsed, Reserved: sized.Unscaled, Limit: sized.Limit,
		Privileged: sized.Privileged, Completed: e.Passed, OOMKilled: e.OutOfMemory,
	}
	return Step{Sized: sized, Use: facts.Use, Run: facts.Run()}
}

// A twist changes the settings, or how the step ended.
type twist func(*sizing.Input, *ending)

func report(t *testing.T, written sizing.Step, sample Sample, twists ...twist) string {
	t.Helper()
	written.Name = "test"
	in, step := sizing.Input{Steps: []sizing.Step{written}}, ending{Sample: sample, Passed: true}
	for _, apply := range twists {
		apply(&in, &step)
	}
	_, sizes := run(t, in)
	return Report(step.of(sizes.Steps[0]), sizes)
}

func failed(_ *sizing.Input, s *ending)      { s.Passed = false }
func coarse(_ *sizing.Input, s *ending)      { s.Sample.Coarse = true }
func short(_ *sizing.Input, s *ending)       { s.Sample = s.Sample.Over(time.Second) }
func onCgroupV1(_ *sizing.Input, s *ending)  { s.Sample.Waited = -1 }
func privileged(in *sizing.Input, _ *ending) { in.Steps[0].Privileged = true }
func learning(in *sizing.Input, _ *ending)   { in.Learn = sizing.Apply }

func asking(milli, mebibytes int64) sizing.Step {
	return sizing.Step{Request: amounts(milli, mebibytes)}
}

func same(t *testing.T, got, want string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func pasted(report string) string {
	_, yaml, _ := strings.Cut(report, "\n  ")
	return yaml
}

func TestAStepThatIsSizedWellEndsWithOneLineAndATrivialOneWithNone(t *testing.T) {
	step, sample := sizing.Step{Request: amounts(1000, 250), Limit: amounts(0, 512)}, needing(980, 212)
	same(t, report(t, step, sample), "Needed 212MiB of memory (reserved 250MiB) and 980m of CPU (reserved 1000m).")
	step.Limit.Memory, sample.Workspace = 256*mib, 900*mib
	same(t, report(t, step, sample, onCgroupV1),
		"Needed 212MiB of memory (reserved 250MiB, limit 256MiB) and at least 980m of CPU (reserved 1000m). The workspace reached 900MiB.")
	same(t, report(t, sizing.Step{}, needing(20, 40), short), "Needed 40MiB of memory (reserved 100MiB).")
	same(t, report(t, sizing.Step{}, needing(20, 5)), "")
}

func TestWhatWasNotMeasuredIsNeitherShownNorJudged(t *testing.T) {
	same(t, report(t, asking(4000, 4096), Unmeasured()), "")
	same(t, Suggest(run(t, sizing.Input{Steps: []sizing.Step{asking(4000, 4096)}}, Unmeasured())), "No step was measured, so there is nothing to suggest.\n")
	sample := needing(3900, 0)
	sample.Memory = -1
	same(t, report(t, asking(4000, 4096), sample), "Needed 3900m of CPU (reserved 4000m).")
}

func TestNeedingFarMoreIsARiskAndRaisesATightLimit(t *testing.T) {
	step := sizing.Step{Request: amounts(500, 100), Limit: amounts(0, 450), Extended: map[corev1.ResourceName]int64{"nvidia.com/gpu": 1}}
	same(t, report(t, step, needing(480, 400)), `Needed 400MiB of memory (reserved 100MiB, limit 450MiB) and 480m of CPU (reserved 500m).
Advice: this step reserves too little memory (it may be evicted). Replace the resources of "test" with:
  resources: {requests: {cpu: 500, memory: 632MiB}, limits: {memory: 632MiB, nvidia.com/gpu: 1}}`)
}

func TestAStarvedStepIsAdvisedWhatItNeedsAndNotWhatItGot(t *testing.T) {
	sample := needing(140, 10)
	sample.Waited = 8100 * time.Millisecond
	same(t, report(t, sizing.Step{}, sample), `Needed 10MiB of memory (reserved 100MiB) and 736m of CPU (reserved 100m).
Advice: this step reserves too little CPU (it is slow on a busy node). Add to "test":
  resources: {requests: {cpu: 740}}`)
	same(t, pasted(report(t, asking(740, 0), sample)), "")
}

func TestAdviceForTheCloneStepGoesUnderClone(t *testing.T) {
	same(t, report(t, sizing.Step{Clone: true, Request: amounts(2000, 0)}, needing(120, 50)), `Needed 50MiB of memory (reserved 100MiB) and 120m of CPU (reserved 2000m).
Advice: this step reserves too much CPU (other builds cannot use it). Replace the resources of the pipeline's clone key with:
  resources: {requests: {cpu: 120}}`)
}

func TestALowerBoundIsCalledSoAndLeadsToMoreButNeverToLess(t *testing.T) {
	same(t, pasted(report(t, asking(4000, 4096), needing(10, 40))), "resources: {requests: {cpu: 0.01, memory: 64MiB}}")
	for name, bounded := range map[string]twist{"failed": failed, "coarse": coarse, "privileged": privileged} {
		t.Run(name, func(t *testing.T) {
			same(t, report(t, asking(4000, 4096), needing(10, 40), bounded), "Needed at least 40MiB of memory (reserved 4GiB) and at least 10m of CPU (reserved 4000m).")
			same(t, pasted(report(t, asking(4000, 100), needing(10, 800), bounded)), "resources: {requests: {cpu: 4000, memory: 1264MiB}}")
		})
	}
	same(t, pasted(report(t, asking(4000, 4096), needing(10, 40), onCgroupV1)), "resources: {requests: {cpu: 4000, memory: 64MiB}}")
	same(t, pasted(report(t, asking(4000, 4096), needing(10, 40), short)), "")
	same(t, pasted(report(t, asking(100, 100), needing(900, 800), short)), "resources: {requests: {cpu: 100, memory: 1264MiB}}")
}

func TestASizeThatIsLearnedIsNeverToBeWritten(t *testing.T) {
	same(t, pasted(report(t, sizing.Step{}, needing(900, 800), learning)), "")
	same(t, pasted(report(t, sizing.Step{Learned: sizing.Learned{Request: amounts(4000, 4096), Builds: 3}}, needing(10, 40), learning)), "")
	same(t, pasted(report(t, asking(0, 100), needing(900, 800), learning)), "resources: {requests: {memory: 1264MiB}}")
}

func TestOnlyAGuessThatIsTooLowAndStaysSoDrawsAdvice(t *testing.T) {
	guessed := sizing.Step{Kind: sizing.Commands}
	unrecorded := func(in *sizing.Input, _ *ending) { in.Unrecorded = true }
	same(t, pasted(report(t, guessed, needing(90, 1000), learning)), "")
	same(t, pasted(report(t, guessed, needing(90, 1000), learning, unrecorded)), "resources: {requests: {memory: 1580MiB}}")
	same(t, pasted(report(t, guessed, needing(90, 40), learning, unrecorded)), "")
	suggested := Suggest(run(t, sizing.Input{Steps: []sizing.Step{guessed}, Learn: sizing.Apply}, needing(90, 40)))
	if !strings.Contains(suggested, "resources: {requests: {memory: 64MiB}}") {
		t.Errorf("nothing is suggested in place of the guess:\n%s", suggested)
	}
}

func TestAdviceAfterALightRunCoversTheHeavyOnesInTheHistory(t *testing.T) {
	step := asking(100, 4096)
	step.Learned = sizing.Learned{Request: amounts(100, 1200), Builds: 10}
	same(t, pasted(report(t, step, needing(90, 300))), "resources: {requests: {cpu: 100, memory: 1200MiB}}")
	step.Request = amounts(100, 1200)
	same(t, pasted(report(t, step, needing(90, 300))), "")
}

func TestSomeStepsDrawNoAdvice(t *testing.T) {
	large := asking(4000, 4096)
	for name, text := range map[string]string{
		"given a large share": report(t, sizing.Step{}, needing(10, 10), func(in *sizing.Input, _ *ending) { in.Total = large.Request }),
		"at the maximum":      report(t, large, needing(2000, 2000), func(in *sizing.Input, _ *ending) { in.Maximum = amounts(500, 512) }),
		"scaled to the peak": report(t, large, needing(4000, 4000), func(in *sizing.Input, _ *ending) {
			in.Reserve, in.Steps = sizing.Peak, append(in.Steps, sizing.Step{Request: large.Request, After: []int{0}})
		}),
		"out of memory":         report(t, asking(0, 32), needing(10, 200), func(_ *sizing.Input, s *ending) { s.OutOfMemory = true }),
		"tiny":                  report(t, asking(1, 4), needing(150, 100)),
		"little to save":        report(t, asking(200, 128), needing(1, 1)),
		"held by its CPU limit": report(t, sizing.Step{Request: amounts(500, 0), Limit: amounts(500, 0)}, needing(2000, 1)),
	} {
		if strings.Contains(text, "Advice") {
			t.Errorf("%s: %s", name, text)
		}
	}
}

func TestAWorkspaceOnAClaimNeedsNoRequestForDisk(t *testing.T) {
	sample := needing(1000, 500)
	sample.Workspace = 900 * mib
	steps, sizes := run(t, sizing.Input{Steps: make([]sizing.Step, 1), WorkspaceOnClaim: true}, sample)
	if text := Suggest(steps, sizes); strings.Contains(text, "ephemeral-storage") || !strings.Contains(text, "memory: 790MiB") {
		t.Error(text)
	}
}

func TestAbsurdFiguresDoNotOverflow(t *testing.T) {
	const most = math.MaxInt64
	steps, sizes := run(t, sizing.Input{Steps: make([]sizing.Step, 1)}, Sample{Elapsed: 2 * time.Second, CPU: most, Throttled: most, Memory: most, Workspace: most})
	if text := Report(steps[0], sizes) + Suggest(steps, sizes); strings.Contains(text, ": -") || !strings.Contains(text, "1024PiB of memory") {
		t.Error(text)
	}
}

func TestYAMLIsExact(t *testing.T) {
	same(t, YAML(quantity.Amounts{CPU: 5, Memory: 1_000_000}, quantity.Amounts{CPU: 1500, Storage: 1536 * mib}),
		"resources: {requests: {cpu: 0.005, memory: 1000000}, limits: {cpu: 1500, ephemeral-storage: 1536MiB}}")
}

func TestSuggestShowsBarsAndTheYAMLToPaste(t *testing.T) {
	in := sizing.Input{Steps: []sizing.Step{
		{Name: "lint", Request: amounts(500, 256)}, {Name: "build\n", Request: amounts(2000, 2048)}, {Name: "test", Request: amounts(100, 128)},
		{Name: "pack", Limit: amounts(0, 200)},
	}}
	large := needing(1000, 500)
	large.Workspace = 900 * mib
	steps, sizes := run(t, in, needing(450, 200), needing(1800, 400), large, Unmeasured())
	steps[3] = ending{Sample: Unmeasured(), OutOfMemory: true}.of(sizes.Steps[3])
	same(t, Suggest(steps, sizes), `Memory
  lint     [##-                 ]  200MiB of 256MiB
  build\n  [####----------------]  400MiB of 2GiB
  test     [#!!!!               ]  500MiB of 128MiB

CPU
  lint     [#####               ]  450m of 500m
  build\n  [##################--]  1800m of 2000m
  test     [#!!!!!!!!!          ]  1000m of 100m

  # needed   - reserved, not needed   ! needed, not reserved

Suggested resources:

  # in step "build\n"
  resources: {requests: {cpu: 2000, memory: 632MiB}}

  # in step "test", which also reserves disk for a workspace of 900MiB
  resources: {requests: {cpu: 1000, memory: 790MiB, ephemeral-storage: 1422MiB}}

  # in step "pack", which ran out of memory
  resources: {requests: {memory: 300MiB}, limits: {memory: 400MiB}}
`)
}
