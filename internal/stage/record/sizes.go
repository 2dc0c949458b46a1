package record

import (
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Sizes is what the history proposed when the pod was made. A successor uses it instead of the history, which may have changed since.
type Sizes struct {
	Learn sizing.Learn `json:"learn"`
	// Steps has those that had a history, by name.
	Steps     map[string]sizing.Learned `json:"steps,omitempty"`
	Workspace sizing.Learned            `json:"workspace,omitzero"`
	// Total is what the pod reserved when it was made.
	Total quantity.Amounts `json:"total"`
}

// SizesOf records what a pod was sized with.
func SizesOf(result sizing.Result) *Sizes {
	sizes := &Sizes{Learn: result.Learn, Steps: map[string]sizing.Learned{}, Workspace: result.Disk, Total: result.Total}
	for _, step := range result.Steps {
		if step.Learned.Builds > 0 {
			sizes.Steps[step.Name] = step.Learned
		}
	}
	return sizes
}

// Step gives what had been learned of a step.
func (s *Sizes) Step(name, _ string) sizing.Learned { return s.Steps[name] }

// Disk gives what had been learned of the workspace.
func (s *Sizes) Disk() sizing.Learned { return s.Workspace }
