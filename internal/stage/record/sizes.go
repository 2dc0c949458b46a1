package record

import (
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Sizes is what the history proposed when the pod was made. A successor uses it instead of the history, which may have changed since.
type Sizes struct {
	Learn sizing.Learn `json:"learn"`
	// Steps has those that had a history, by name.
	Steps     map[string]sizing.Learned `json:"steps,omitempty"`
	Workspace sizing.Learned            `json:"workspace,omitzero"`
	// Ceiling is what the pod was cut down to.
	Ceiling quantity.Amounts `json:"ceiling,omitzero"`
	// Total is what the pod reserved when it was made.
	Total quantity.Amounts `json:"total"`
	// IfCold, if not nil, takes the place of all this where the pod's cache is empty.
	IfCold *Sizes `json:"if_cold,omitempty"`
}

// SizesOf records what a plan was sized with.
func SizesOf(p *plan.Plan) *Sizes {
	result := p.Sizes
	sizes := &Sizes{Learn: result.Learn, Steps: map[string]sizing.Learned{}, Workspace: result.Disk, Ceiling: result.Ceiling(), Total: result.Total}
	for _, step := range result.Steps {
		if step.Learned.Builds > 0 {
			sizes.Steps[step.Name] = step.Learned
		}
	}
	if p.AwaitsCache() {
		sizes.IfCold = SizesOf(p.Cache.IfCold)
	}
	return sizes
}

// ForCache gives the sizes of a pod with a cold cache, or those of any other.
func (s *Sizes) ForCache(isCold bool) *Sizes {
	if isCold && s.IfCold != nil {
		return s.IfCold
	}
	return s
}

// Propose repeats what the history did.
func (s *Sizes) Propose(q history.Query) history.Proposal {
	sizes := s.ForCache(q.Class.ColdCache)
	proposal := history.Proposal{Disk: sizes.Workspace, Ceiling: sizes.Ceiling}
	for _, step := range q.Steps {
		proposal.Steps = append(proposal.Steps, sizes.Steps[step.Name])
	}
	return proposal
}
