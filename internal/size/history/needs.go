package history

import (
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

const (
	// maxImages lets branches differ in a step's image without undoing what the others have taught.
	maxImages = 3
	// maxLearnedCPU is low because a compiler takes all the cores that it finds. A step still uses more where they are idle.
	maxLearnedCPU = 2000
)

// needs is all that sizes depend on. A pull request never changes it.
type needs struct {
	// taught is the day of the last stage that it has taken in.
	taught day
	disk   need.Window
	steps  []stepNeeds
}

// stepNeeds are those of one step with one image.
type stepNeeds struct {
	step, image string
	// taught is the day of its last run.
	taught      day
	cpu, memory need.Window
}

func (n *needs) teach(stage Stage) {
	today := dayOf(stage.Ended)
	n.taught = max(n.taught, today)
	n.disk.Add(stage.diskReading(), int(today))

	ran := map[string]bool{}
	for _, step := range stage.Steps {
		ran[step.Name] = true
	}
	for _, step := range stage.Steps {
		if i := n.place(step, ran); i >= 0 {
			n.steps[i].teach(&step.Run, today)
		}
	}
	if stage.Reason == Passed {
		n.steps = slices.DeleteFunc(n.steps, func(s stepNeeds) bool { return today-s.taught > day(Unused/dayLength) })
	}
}

func (s Stage) diskReading() need.Reading {
	disk := need.Reading{Amount: s.Disk, TooSmall: s.DiskTooSmall}
	if s.Disk == 0 {
		disk.Amount = quantity.KiB // an empty workspace was measured too
	}
	if s.Reason != Passed {
		disk.Quality = need.CutShort
	}
	return disk
}

func (n *needs) find(step, image string) int {
	return slices.IndexFunc(n.steps, func(s stepNeeds) bool { return s.step == step && s.image == image })
}

// place gives the index of a step's need, or -1 if there is nothing to learn or no room.
// Where there is none, a run that is complete or was too small takes the place of the need that is longest unused.
func (n *needs) place(step Step, ran map[string]bool) int {
	if i := n.find(step.Name, step.Image); i >= 0 || step.CPU < 0 && step.Memory <= 0 && step.TooSmall <= 0 {
		return i
	}
	oldest, images := n.oldest(func(s stepNeeds) bool { return s.step == step.Name })
	if images < maxImages {
		if len(n.steps) < maxSteps {
			n.steps = append(n.steps, stepNeeds{step: step.Name, image: step.Image})
			return len(n.steps) - 1
		}
		oldest, _ = n.oldest(func(s stepNeeds) bool { return !ran[s.step] })
	}
	if oldest < 0 || !step.Quality.IsComplete() && step.TooSmall <= 0 {
		return -1
	}
	n.steps = append(slices.Delete(n.steps, oldest, oldest+1), stepNeeds{step: step.Name, image: step.Image})
	return len(n.steps) - 1
}

// oldest counts the needs that match, and gives the index of the longest unused, or -1.
func (n *needs) oldest(matches func(stepNeeds) bool) (index, count int) {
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

func (n *stepNeeds) teach(run *need.Run, today day) {
	n.taught = max(n.taught, today)
	n.memory.Add(run.Demand(quantity.Memory), int(today))
	cpu := run.Demand(quantity.CPU)
	cpu.Amount = min(cpu.Amount, maxLearnedCPU)
	n.cpu.Add(cpu, int(today))
}

// learned counts runs that only failed as one build.
func (n *stepNeeds) learned() sizing.Learned {
	return sizing.Learned{
		Request:       quantity.Amounts{CPU: n.cpu.Need(quantity.CPU).Request, Memory: n.memory.Need(quantity.Memory).Request},
		Builds:        max(n.memory.LowerBounds.Runs, n.cpu.LowerBounds.Runs, 1),
		CPUAtLeast:    n.cpu.LowerBounds.Highest() > n.cpu.Exact.Highest(),
		MemoryAtLeast: n.memory.LowerBounds.Runs == 0,
	}
}

// Needs gives a step's needs for a report: those that its size is learned from, raised by the
// pull requests that ran at its present size. A step that only they run is judged by their runs.
func (p *Pipeline) Needs(step *StepHistory) (cpu, memory need.Need) {
	var known stepNeeds
	take := (*need.Window).Add
	found := p.needs.find(step.Name, step.Image)
	if found >= 0 {
		known, take = p.needs.steps[found], (*need.Window).Raise
	}
	isShared := found >= 0
	// A learned need stops at maxLearnedCPU, and advice does not.
	isCapped := known.cpu.Need(quantity.CPU).Amount >= maxLearnedCPU
	var peakCPU int64
	for run := range step.RunsAtPresentSize() {
		peakCPU = max(peakCPU, run.CPU)
		if found >= 0 && !run.FromPullRequest && !isCapped {
			continue
		}
		if isShared {
			known.cpu, known.memory, isShared = known.cpu.Clone(), known.memory.Clone(), false
		}
		today := int(dayOf(run.Ended))
		take(&known.cpu, run.Demand(quantity.CPU), today)
		if found < 0 || run.FromPullRequest {
			take(&known.memory, run.Demand(quantity.Memory), today)
		}
	}
	cpu = known.cpu.Need(quantity.CPU)
	cpu.Peak = peakCPU
	return cpu, known.memory.Need(quantity.Memory)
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
	if p == nil {
		return sizing.Learned{}
	}
	request := p.needs.disk.Need(quantity.Storage).Request
	if request == 0 {
		return sizing.Learned{}
	}
	return sizing.Learned{Request: quantity.Amounts{Storage: request}, Builds: max(p.needs.disk.LowerBounds.Runs, 1)}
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
	p.needs.steps = slices.DeleteFunc(p.needs.steps, func(n stepNeeds) bool { return n.step == name })
	p.Steps = slices.DeleteFunc(p.Steps, func(s StepHistory) bool { return s.Name == name })
	return len(p.needs.steps)+len(p.Steps) < before
}
