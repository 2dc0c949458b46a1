package history

import (
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// This file has what concerns all of a pipeline's classes.

// classDays is how long a class outlasts its last build. Tags and cold caches can be months apart.
const classDays = 365

// needsOf gives nil for a class that has had no build.
func (p *Pipeline) needsOf(class Class) *needs {
	if p == nil {
		return nil
	}
	if i := slices.IndexFunc(p.classes, func(n *needs) bool { return n.class == class }); i >= 0 {
		return p.classes[i]
	}
	return nil
}

func (p *Pipeline) teach(stage Stage) {
	own := p.needsOf(stage.Class)
	if own == nil {
		own = &needs{class: stage.Class}
		p.addClasses(own)
	}
	grown := own.teach(stage)
	for _, other := range p.classes {
		if own.class.leads(other.class) {
			other.follow(grown)
		}
	}
	p.classes = slices.DeleteFunc(p.classes, func(n *needs) bool {
		return n.class.Kind.Part() >= own.class.Kind.Part() && own.taught-n.taught > classDays
	})
}

func (p *Pipeline) addClasses(classes ...*needs) {
	p.classes = append(p.classes, classes...)
	slices.SortStableFunc(p.classes, func(a, b *needs) int { return a.class.compare(b.class) })
}

func (p *Pipeline) classesIn(part Part) []*needs {
	return slices.DeleteFunc(slices.Clone(p.classes), func(n *needs) bool { return n.class.Kind.Part() != part })
}

// Taught is the day of the last stage that was no pull request's, or the zero time if there was none.
func (p *Pipeline) Taught() time.Time {
	var latest day
	for _, n := range p.classesIn(MergedNeeds) {
		latest = max(latest, n.taught)
	}
	if latest == 0 {
		return time.Time{}
	}
	return latest.start()
}

// Step gives what covers all of a step's runs with this image in the zero Class, or nothing if it has had none.
func (p *Pipeline) Step(name, image string) sizing.Learned {
	n := p.needsOf(Class{})
	if n == nil {
		return sizing.Learned{}
	}
	if i := n.find(StepID{Name: name, Image: image}.stored()); i >= 0 {
		return n.steps[i].learned(false)
	}
	return sizing.Learned{}
}

// Needs gives what a written request has to cover: the step's heaviest runs in builds of any kind, raised
// by the pull requests that ran at its present size. A step that only they run is judged by their runs.
func (p *Pipeline) Needs(step *StepHistory) (cpu, memory need.Need) {
	known, isKnown := p.heaviest(StepID{Name: step.Name, Image: step.Image})
	take := (*need.Window).Add
	if isKnown {
		take = (*need.Window).Raise
	}
	isShared := isKnown
	// A learned need stops at maxLearnedCPU, and advice does not.
	isCapped := known.cpu.Need(quantity.CPU).Amount >= maxLearnedCPU
	var peakCPU int64
	for run := range step.RunsAtPresentSize() {
		peakCPU = max(peakCPU, run.CPU)
		if isKnown && !run.FromPullRequest && !isCapped {
			continue
		}
		if isShared {
			known.cpu, known.memory, isShared = known.cpu.Clone(), known.memory.Clone(), false
		}
		today := int(dayOf(run.Ended))
		take(&known.cpu, run.Demand(quantity.CPU), today)
		if !isKnown || run.FromPullRequest {
			take(&known.memory, run.Demand(quantity.Memory), today)
		}
	}
	cpu = known.cpu.Need(quantity.CPU)
	cpu.Peak = peakCPU
	return cpu, known.memory.Need(quantity.Memory)
}

// heaviest gives, for CPU and for memory, the window that asks for most outside pull requests.
func (p *Pipeline) heaviest(id StepID) (heaviest stepNeeds, isKnown bool) {
	for _, n := range p.classes {
		i := n.find(id)
		if i < 0 || n.class.Kind.IsPullRequest() {
			continue
		}
		step := &n.steps[i]
		if !isKnown || step.cpu.Need(quantity.CPU).Request > heaviest.cpu.Need(quantity.CPU).Request {
			heaviest.cpu = step.cpu
		}
		if !isKnown || step.memoryNeed(false).Request > heaviest.memoryNeed(false).Request {
			heaviest.memory = step.memory
		}
		isKnown = true
	}
	return heaviest, isKnown
}

// ForgetStep removes all of one step's history, and reports whether there was any.
func (p *Pipeline) ForgetStep(name string) (wasKnown bool) {
	name = shorten(name)
	for _, n := range p.classes {
		before := len(n.steps)
		n.steps = slices.DeleteFunc(n.steps, func(s stepNeeds) bool { return s.id.Name == name })
		wasKnown = wasKnown || len(n.steps) < before
	}
	before := len(p.Steps)
	p.Steps = slices.DeleteFunc(p.Steps, func(s StepHistory) bool { return s.Name == name })
	return wasKnown || len(p.Steps) < before
}
