package usage

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// trial is a random pipeline, the settings that it runs under, and what its steps need.
type trial struct {
	t    *testing.T
	seed uint64
	in   sizing.Input
	// resources has each step's line of the file.
	resources []string
	samples   []Sample
	random    *rand.Rand
}

func (tr *trial) size() int64 { return 1 + tr.random.Int64N(16<<tr.random.IntN(10)) }

func (tr *trial) some() quantity.Amounts {
	return amounts(tr.random.Int64N(2)*tr.size(), tr.random.Int64N(2)*tr.size())
}

func (tr *trial) limitRange() corev1.LimitRange {
	memory := func(mebibytes int64) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(mebibytes*mib, resource.BinarySI)}
	}
	items := []corev1.LimitRangeItem{
		{Type: corev1.LimitTypeContainer, Max: memory(64 + tr.size())},
		{Type: corev1.LimitTypeContainer, Default: memory(64 + tr.size())},
		{Type: corev1.LimitTypeContainer, MaxLimitRequestRatio: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("4")}},
		{Type: corev1.LimitTypePod, Max: memory(256 + tr.size())},
	}
	return corev1.LimitRange{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{items[tr.random.IntN(4)]}}}
}

// newTrial gives nil for settings under which no pod fits.
func newTrial(t *testing.T, seed uint64) *trial {
	tr := &trial{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 3))}
	in := &tr.in
	in.Reserve = []sizing.Reserve{sizing.Sum, sizing.Peak}[seed%2]
	if seed%3 == 0 {
		in.Minimum, in.Maximum, in.Limit, in.Total = tr.some(), tr.some(), tr.some(), tr.some()
	}
	in.Minimum, in.Total = in.Minimum.Or(amounts(1, 4)), in.Total.Or(amounts(100, 100))
	if seed%5 == 0 {
		in.LimitRanges = []corev1.LimitRange{tr.limitRange()}
	}
	for i := range 1 + tr.random.IntN(6) {
		step := sizing.Step{Name: fmt.Sprint(i), Request: tr.some(), Limit: tr.some(), After: tr.random.Perm(i)[:i/2]}
		in.Steps, tr.resources = append(in.Steps, step), append(tr.resources, "  "+YAML(step.Request, step.Limit))
	}
	sizes, err := sizing.Size(*in)
	if err != nil {
		return nil
	}
	for _, step := range sizes.Steps {
		tr.samples = append(tr.samples, needing(within(tr.size(), step.Limit.CPU), within(tr.size(), step.Limit.Memory/mib)))
	}
	return tr
}

var figuresAndNames = regexp.MustCompile(`[0-9.]+(m|[KMG]iB)|steps? ".*"( and \d more)?`)

// run reads the file as the runner and the Drone server do. Each need is off by up to noise.
func (tr *trial) run(noise float64) (steps []Step, sizes sizing.Result, warnings []string) {
	text := "kind: pipeline\ntype: kubernetes\nname: default\nsteps:\n"
	for i, line := range tr.resources {
		text += fmt.Sprintf("- name: \"%d\"\n  image: alpine\n%s\n", i, line)
	}
	file, err := pipeline.Read(".drone.yml", []byte(text), nil)
	if err != nil {
		tr.t.Fatalf("seed %d: %v in\n%s", tr.seed, err, text)
	}
	parsed, err := file.Lookup("default")
	if refusals := pipeline.ServerRefusals(".drone.yml", []byte(text)); err != nil || len(refusals) > 0 {
		tr.t.Fatalf("seed %d: %v %v in\n%s", tr.seed, err, refusals, text)
	}
	samples := slices.Clone(tr.samples)
	for i, step := range parsed.Steps {
		if len(step.Warnings) > 0 {
			tr.t.Fatalf("seed %d: %v in\n%s", tr.seed, step.Warnings, text)
		}
		tr.in.Steps[i].Request, tr.in.Steps[i].Limit = step.Resources.Requests, step.Resources.Limits
		off := func() float64 { return 1 + noise*(2*tr.random.Float64()-1) }
		samples[i].CPU, samples[i].Memory = time.Duration(float64(samples[i].CPU)*off()), int64(float64(samples[i].Memory)*off())
	}
	steps, sizes = run(tr.t, tr.in, samples...)
	for _, warning := range sizes.Warnings {
		warnings = append(warnings, figuresAndNames.ReplaceAllString(warning, ""))
	}
	for _, step := range sizes.Steps {
		for _, warning := range step.Warnings {
			warnings = append(warnings, step.Name+figuresAndNames.ReplaceAllString(warning, ""))
		}
	}
	return steps, sizes, warnings
}

// follow pastes, for each seed, the lines that propose gives by step, and checks that they draw no new warning.
func follow(t *testing.T, propose func([]Step, sizing.Result) map[int]string, check func(before, after []Step, sizes sizing.Result) string) {
	const trials = 1500
	followed := 0
	for seed := range uint64(trials) {
		tr := newTrial(t, seed)
		if tr == nil {
			continue
		}
		before, sizes, old := tr.run(0)
		lines := propose(before, sizes)
		if len(lines) == 0 {
			continue
		}
		followed++
		for i, line := range lines {
			tr.resources[i] = line
		}
		after, sizes, warnings := tr.run(0.15)
		if fresh := slices.DeleteFunc(warnings, func(w string) bool { return slices.Contains(old, w) }); len(fresh) > 0 {
			t.Fatalf("seed %d: %v draws %q", seed, lines, fresh)
		}
		if fault := check(before, after, sizes); fault != "" {
			t.Fatalf("seed %d: after %v came\n%s", seed, lines, fault)
		}
	}
	if followed < trials/5 {
		t.Errorf("only %d trials had something to paste", followed)
	}
}

func lastLine(text string) map[int]string {
	if text == "" {
		return nil
	}
	return map[int]string{0: text[strings.LastIndex(text, "\n")+1:]}
}

func TestFollowingAStepsAdviceDrawsNoWarningAndNoMoreAdvice(t *testing.T) {
	follow(t, func(steps []Step, sizes sizing.Result) map[int]string { return lastLine(Advice(steps[0], sizes)) },
		func(_, after []Step, sizes sizing.Result) string { return Advice(after[0], sizes) })
}

func TestAHigherLimitTakesEffectAndDrawsNoWarning(t *testing.T) {
	var proposed int64
	follow(t, func(steps []Step, sizes sizing.Result) map[int]string {
		proposal, allowed := RaiseLimit(sizes, steps[0].Sized, quantity.Memory, 2*steps[0].Sized.Limit.Memory)
		proposed = proposal.Limits.Memory
		if !allowed {
			return nil
		}
		return lastLine(proposal.Instruction())
	}, func(before, after []Step, _ sizing.Result) string {
		if old, limit := before[0].Sized.Limit.Memory, after[0].Sized.Limit.Memory; limit != proposed || limit <= old {
			return fmt.Sprintf("a limit of %d, which was %d", limit, old)
		}
		return ""
	})
}

var suggested = regexp.MustCompile(`# in step "(\d)"\n(.*)`)

func TestFollowingTheSuggestionQuietsTheWholePipeline(t *testing.T) {
	follow(t, func(steps []Step, sizes sizing.Result) map[int]string {
		lines := map[int]string{}
		for _, match := range suggested.FindAllStringSubmatch(Suggest(steps, sizes), -1) {
			lines[int(match[1][0]-'0')] = match[2]
		}
		return lines
	}, func(before, after []Step, sizes sizing.Result) string {
		// Under a maximum for the pod, what one step gives up lets another ask for more.
		if slices.ContainsFunc(before, func(s Step) bool { return s.Sized.LimitRules.Memory == sizing.RangePod }) {
			return ""
		}
		return edits(after, sizes)
	})
}
