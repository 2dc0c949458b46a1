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
	// followRuns is how many runs a step has to show that it has not grown as it has on a branch.
	followRuns = 5
)

// needs is what one class of a pipeline's builds has taught.
type needs struct {
	class Class
	// taught is the day of the last stage that it has taken in.
	taught  day
	disk    need.Window
	ceiling ceiling
	steps   []stepNeeds
}

// stepNeeds are those of one step with one image.
type stepNeeds struct {
	id StepID
	// taught is the day of its last run.
	taught      day
	cpu, memory need.Window
	recent      need.Recent
	// follows counts the runs for which it still gets at least a branch's size.
	follows int
}

// teach gives the steps that have outgrown their size.
func (n *needs) teach(stage Stage) (grown []StepID) {
	today := dayOf(stage.Ended)
	n.taught = max(n.taught, today)
	n.disk.Add(stage.diskReading(), int(today))
	n.ceiling.lower(stage.Ceiling, today)

	ids, ran := make([]StepID, len(stage.Steps)), map[string]bool{}
	for i, step := range stage.Steps {
		ids[i], ran[step.Name] = step.id(), true
	}
	for i, known := range n.match(ids, nameSet(stage.Declared)) {
		if known >= 0 {
			n.steps[known].id = ids[i]
		}
	}
	for _, step := range stage.Steps {
		i := n.place(step, ran)
		if i < 0 {
			continue
		}
		hasGrown := n.steps[i].teach(step, today)
		if hasGrown {
			grown = append(grown, step.id())
		}
	}
	if stage.Reason == Passed {
		n.steps = slices.DeleteFunc(n.steps, func(s stepNeeds) bool { return today-s.taught > day(Unused/dayLength) })
	}
	return grown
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

func (n *needs) follow(grown []StepID) {
	for _, id := range grown {
		if i := n.find(id); i >= 0 {
			n.steps[i].follows = followRuns
		}
	}
}

func (n *needs) find(id StepID) int {
	return slices.IndexFunc(n.steps, func(s stepNeeds) bool { return s.id.Name == id.Name && s.id.Image == id.Image })
}

// match gives the index of each step's need, or -1. A step with a new name gets that of one
// which did the same in the same image, and which the pipeline no longer declares.
func (n *needs) match(ids []StepID, declared map[string]bool) []int {
	indexes, isTaken := make([]int, len(ids)), make([]bool, len(n.steps))
	for i, id := range ids {
		indexes[i] = n.find(id)
		if indexes[i] >= 0 || id.Fingerprint == 0 {
			continue
		}
		for j := range n.steps {
			old := n.steps[j].id
			if old.Fingerprint == id.Fingerprint && old.Image == id.Image && !declared[old.Name] && !isTaken[j] {
				indexes[i], isTaken[j] = j, true
				break
			}
		}
	}
	return indexes
}

func nameSet(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[shorten(name)] = true
	}
	return set
}

// place gives the index of a step's need, or -1 if there is nothing to learn or no room.
// Where there is none, a run that is complete or was too small takes the place of the need that is longest unused.
func (n *needs) place(step Step, ran map[string]bool) int {
	if i := n.find(step.id()); i >= 0 || step.CPU < 0 && step.Memory <= 0 && step.TooSmall <= 0 {
		return i
	}
	oldest, images := n.oldest(func(s stepNeeds) bool { return s.id.Name == step.Name })
	if images < maxImages {
		if len(n.steps) < maxSteps {
			n.steps = append(n.steps, stepNeeds{id: step.id()})
			return len(n.steps) - 1
		}
		oldest, _ = n.oldest(func(s stepNeeds) bool { return !ran[s.id.Name] })
	}
	if oldest < 0 || !step.Quality.IsComplete() && step.TooSmall <= 0 {
		return -1
	}
	n.steps = append(slices.Delete(n.steps, oldest, oldest+1), stepNeeds{id: step.id()})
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

func (n *needs) learnedDisk() sizing.Learned {
	request := n.disk.Need(quantity.Storage).Request
	if request == 0 {
		return sizing.Learned{}
	}
	return sizing.Learned{Request: quantity.Amounts{Storage: request}, Builds: max(n.disk.LowerBounds.Runs, 1), Measured: n.disk.Exact.Highest()}
}

// teach reports whether the step now needs more than it was given, as a repeatable step or as any other.
func (n *stepNeeds) teach(step Step, today day) (hasGrown bool) {
	usual, full := n.memoryNeed(true), n.memoryNeed(false)
	memory, cpu := step.Demand(quantity.Memory), step.Demand(quantity.CPU)
	cpu.Amount = min(cpu.Amount, maxLearnedCPU)
	passed := step.Quality.IsComplete() || step.TooSmall > 0 && step.Reason == Passed

	n.taught = max(n.taught, today)
	n.cpu.Add(cpu, int(today))
	n.memory.Add(memory, int(today))
	n.recent.Add(memory, passed)
	if passed {
		n.follows = max(n.follows-1, 0)
	}
	return n.memoryNeed(true).Amount > usual.Request || n.memoryNeed(false).Amount > full.Request
}

func (n *stepNeeds) memoryNeed(isRepeatable bool) need.Need {
	if isRepeatable {
		return n.recent.Usual(&n.memory)
	}
	return n.memory.Need(quantity.Memory)
}

// learned counts runs that only failed as one build.
func (n *stepNeeds) learned(isRepeatable bool) sizing.Learned {
	learned := sizing.Learned{
		Request:       quantity.Amounts{CPU: n.cpu.Need(quantity.CPU).Request, Memory: n.memoryNeed(isRepeatable).Request},
		Builds:        max(n.memory.LowerBounds.Runs, n.cpu.LowerBounds.Runs, 1),
		CPUAtLeast:    n.cpu.LowerBounds.Highest() > n.cpu.Exact.Highest(),
		MemoryAtLeast: n.memory.LowerBounds.Runs == 0 && !n.recent.HasPassed(),
		Measured:      n.recent.Measured(&n.memory),
	}
	if usual := n.memoryNeed(true).Request; usual < learned.Request.Memory {
		learned.Usual = usual
	}
	return learned
}

// withoutEarlyMargin is for evidence that errs on the high side: the largest step in an image, or a cold cache for a warm one.
// The margin of a short history on top of that would keep other builds from a node. A step whose last run failed may need far more.
func (n *stepNeeds) withoutEarlyMargin(isRepeatable bool) sizing.Learned {
	learned := n.learned(isRepeatable)
	if n.recent.Failed == 0 {
		learned.Request.Memory = min(learned.Request.Memory, need.WithLeastMargin(n.memoryNeed(isRepeatable).Amount))
	}
	return learned
}
