package sizing

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Learn says whether a pipeline's history is kept, and whether it sizes pods.
type Learn string

const (
	// Off keeps none.
	Off Learn = "off"
	// Show keeps it, and shows what Apply would reserve.
	Show Learn = "show"
	// Apply gives each step that requests nothing what it has needed, or a guess.
	Apply Learn = "apply"
)

// ParseLearn reads off, show or apply in any letter case. An empty text stays empty, which means not set.
func ParseLearn(text string) (Learn, error) {
	switch learn := Learn(strings.ToLower(strings.TrimSpace(text))); learn {
	case "", Off, Show, Apply:
		return learn, nil
	case "false": // a tool that reads YAML 1.1, such as Helm, makes this of a bare off
		return Off, nil
	}
	return "", fmt.Errorf("%.64q is not a way to learn: write off, show or apply", text)
}

// Learned is what the history proposes for a step, or for a stage's disk. A zero figure was not learned.
type Learned struct {
	Request quantity.Amounts `json:"request"`
	// Builds counts the builds that it comes from.
	Builds int `json:"builds"`
	// CPUAtLeast means that the step may have been kept waiting, and need more.
	CPUAtLeast bool `json:"cpu_at_least,omitempty"`
	// MemoryAtLeast means that the step may need far more: no run of it has passed, or none with a cold cache like this build's.
	MemoryAtLeast bool `json:"memory_at_least,omitempty"`
	// Source says whose runs the figures come from.
	Source Source `json:"source,omitempty"`
	// Measured is the memory or disk, with no margin, that complete runs have needed. It is 0 for a guess.
	Measured int64 `json:"measured,omitempty"`
	// Usual is the memory without the step's rare heavy runs, if Request covers those. Otherwise it is 0.
	Usual int64 `json:"usual,omitempty"`
}

// Source is the evidence for a size, from the nearest to the farthest. A stage's record stores it.
type Source string

// All but OwnRuns and FormerName make a size a guess.
const (
	OwnRuns    Source = ""
	FormerName Source = "former_name"
	// OtherBuilds is the same step in builds of another kind.
	OtherBuilds Source = "other_builds"
	// OtherImage is the step of the same name in another image.
	OtherImage     Source = "other_image"
	ImageInRepo    Source = "image_in_repository"
	ImageElsewhere Source = "image_elsewhere"
)

// IsGuess reports whether the step itself has not been measured in such a build.
func (s Source) IsGuess() bool { return s != OwnRuns && s != FormerName }

func (l Learned) String() string {
	words := fmt.Sprintf("learned from %d builds", l.Builds)
	if l.Builds == 1 {
		words = "learned from 1 build"
	}
	if l.Source == FormerName {
		return words + " under another name"
	}
	return words
}

func (l Learned) mayBeLow(r quantity.Resource) bool {
	return r == quantity.CPU && l.CPUAtLeast || r == quantity.Memory && l.MemoryAtLeast
}

// learnedDisk is a floor for the pod, unless the pipeline says how much disk it needs.
func learnedDisk(in Input) int64 {
	buildsImages := slices.ContainsFunc(in.Steps, func(s Step) bool { return s.Kind == ImageBuilder })
	if in.Learn != Apply || in.writesStorage() || in.WorkspaceOnClaim && !buildsImages {
		return 0
	}
	return min(max(in.Disk.Request.Storage, 0), maxAmount)
}

func (in Input) writesStorage() bool {
	return in.From.Total.Storage.Kind == OfPipeline || slices.ContainsFunc(in.Steps, func(s Step) bool { return s.Request.Storage > 0 })
}

// keepLimitsOfRatio raises the estimates of steps whose limit follows their request, so that learning lowers no limit.
func (c *column) keepLimitsOfRatio(in Input) {
	if in.Learn != Apply || !c.container.ratio.set && !c.pod.ratio.set {
		return
	}
	in.Learn, in.Ceiling = Off, quantity.Amounts{}
	without := newColumn(in, c.resource)
	if without.sizeAsSum() != nil {
		return
	}
	for i, before := range without.cells {
		if cell := c.cells[i]; before.limitRule == RangeRatio && before.ownRequest == 0 {
			cell.estimate = cell.estimate.atLeast(before.request, RangeRatio)
		}
	}
}

// raiseToEstimates comes after the limits are set, so an estimate moves none, and takes no room from a written request.
func (c *column) raiseToEstimates() {
	for _, cell := range c.cells {
		cell.firm, cell.unestimated = cell.request, cell.request
		if cell.estimate.amount > 0 {
			cell.raiseRequest(lower(cell.estimate.amount, c.maxRequest(cell)), cell.estimate.rule)
		}
	}
}
