package history

import (
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// mostImages lets branches differ in a step's image without undoing what the others have taught.
const mostImages = 3

// needs is all that sizes depend on. Only a stage that teaches changes it.
type needs struct {
	// taught is the day of the last such stage.
	taught day
	disk   space
	steps  []need
}

// need is that of one step with one image.
type need struct {
	step, image string
	// taught is the day of its last run.
	taught day
	cpu    gauge
	memory space
}

func (n *needs) teach(stage Stage) {
	today, passed := dayOf(stage.Ended), stage.Reason == Passed
	n.taught = max(n.taught, today)
	disk := reading{passed: passed, day: today}
	if stage.Disk >= 0 {
		disk.size = max(stage.Disk, quantity.KiB)
	}
	n.disk.note(disk, stage.DiskTooSmall, 0)

	ran := map[string]bool{}
	for _, step := range stage.Steps {
		ran[step.Name] = true
	}
	for _, step := range stage.Steps {
		if step.Detached && step.Reason == Passed {
			step.Reason = stage.Reason // the steps that would have loaded it may never have run
		}
		if i := n.place(step, ran); i >= 0 {
			n.steps[i].teach(step, today)
		}
	}
	if passed {
		n.steps = slices.DeleteFunc(n.steps, func(s need) bool { return today-s.taught > day(Unused/dayLength) })
	}
}

func (n *needs) find(step, image string) int {
	return slices.IndexFunc(n.steps, func(s need) bool { return s.step == step && s.image == image })
}

// place gives the index of a step's need, or -1 if there is nothing to learn or no room.
// Where there is none, a run that passed takes the place of the need that is longest unused.
func (n *needs) place(step Step, ran map[string]bool) int {
	if i := n.find(step.Name, step.Image); i >= 0 || step.CPU < 0 && step.Memory <= 0 && step.TooSmall <= 0 {
		return i
	}
	oldest, images := n.oldest(func(s need) bool { return s.step == step.Name })
	if images < mostImages {
		if len(n.steps) < mostSteps {
			n.steps = append(n.steps, need{step: step.Name, image: step.Image})
			return len(n.steps) - 1
		}
		oldest, _ = n.oldest(func(s need) bool { return !ran[s.step] })
	}
	if oldest < 0 || step.Reason != Passed && step.TooSmall <= 0 {
		return -1
	}
	n.steps = append(slices.Delete(n.steps, oldest, oldest+1), need{step: step.Name, image: step.Image})
	return len(n.steps) - 1
}

// oldest counts the needs that match, and gives the index of the longest unused, or -1.
func (n *needs) oldest(matches func(need) bool) (index, count int) {
	index = -1
	for i, s := range n.steps {
		if !matches(s) {
			continue
		}
		count++
		if index < 0 || s.taught < n.steps[index].taught {
			index = i
		}
	}
	return index, count
}

func (n *need) teach(step Step, today day) {
	passed := step.Reason == Passed && step.TooSmall <= 0
	n.taught = max(n.taught, today)
	n.memory.note(reading{size: step.Memory, passed: passed, atLeast: step.MemoryAtLeast, day: today}, step.TooSmall, step.Limit.Memory)
	cpu := reading{passed: passed, atLeast: step.CPUAtLeast, day: today}
	if step.CPU >= 0 {
		share := min(max(step.Elapsed.Seconds(), 0)/shortStep.Seconds(), 1)
		cpu.size = max(roundUp(float64(step.CPU)*share, cpuUnit, mostLearnedCPU), cpuUnit)
	}
	n.cpu.note(cpu)
}

// learned counts runs that only failed as one build.
func (n *need) learned() sizing.Learned {
	return sizing.Learned{
		Request:       quantity.Amounts{CPU: n.cpu.cpu(), Memory: n.memory.bytes()},
		Builds:        max(n.memory.atLeast.runs, n.cpu.atLeast.runs, 1),
		CPUAtLeast:    n.cpu.atLeast.highest(window) > n.cpu.exact.highest(window),
		MemoryAtLeast: n.memory.atLeast.runs == 0,
	}
}

// Step gives what a step should request, or nothing if it has no history with this image.
func (p *Pipeline) Step(name, image string) sizing.Learned {
	if p == nil {
		return sizing.Learned{}
	}
	if i := p.needs.find(shorten(name), shorten(image)); i >= 0 {
		return p.needs.steps[i].learned()
	}
	return sizing.Learned{}
}

// Disk gives the ephemeral storage that the stage should request.
func (p *Pipeline) Disk() sizing.Learned {
	if p == nil || p.needs.disk.bytes() == 0 {
		return sizing.Learned{}
	}
	return sizing.Learned{Request: quantity.Amounts{Storage: p.needs.disk.bytes()}, Builds: max(p.needs.disk.atLeast.runs, 1)}
}

// Size is what has been learned of a step with one image.
type Size struct {
	Step  string `json:"step"`
	Image string `json:"image"`
	sizing.Learned
}

// Sizes lists all that has been learned of the steps.
func (p *Pipeline) Sizes() []Size {
	sizes := make([]Size, len(p.needs.steps))
	for i, n := range p.needs.steps {
		sizes[i] = Size{Step: n.step, Image: n.image, Learned: n.learned()}
	}
	return sizes
}

// ForgetStep removes all of one step's history, and reports whether there was any.
func (p *Pipeline) ForgetStep(name string) bool {
	name, before := shorten(name), len(p.needs.steps)+len(p.Steps)
	p.needs.steps = slices.DeleteFunc(p.needs.steps, func(n need) bool { return n.step == name })
	p.Steps = slices.DeleteFunc(p.Steps, func(s StepHistory) bool { return s.Name == name })
	return len(p.needs.steps)+len(p.Steps) < before
}
