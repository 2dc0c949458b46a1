package history

import (
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Anybody can open a fork's pull request and forge its figures, and all forks of a pipeline share a class.

// forkAllowance is what a fork's step gets at most, unless the repository's own builds of it need over half of that.
var forkAllowance = quantity.Amounts{CPU: maxLearnedCPU, Memory: 2 * quantity.GiB, Storage: 8 * quantity.GiB}

// forkAllowances is how many of those a fork's steps can add together to what the repository's own builds need.
const forkAllowances = 4

// boundFork keeps a fork's sizes near those that the search finds for the repository's own pull requests.
func (p *Proposal) boundFork(trusted *search) {
	bases := make([]quantity.Amounts, len(p.Steps))
	for i := range p.Steps {
		base := nearest(i, trusted.ownRuns, trusted.otherBuilds)
		p.Steps[i], bases[i] = nearBase(p.Steps[i], base), base.Request
	}
	p.Disk = nearBase(p.Disk, trusted.disk())

	for _, r := range []quantity.Resource{quantity.CPU, quantity.Memory} {
		var based, added int64
		for i, step := range p.Steps {
			based, added = based+bases[i].Get(r), added+step.Request.Get(r)-bases[i].Get(r)
		}
		allowed := max(based, forkAllowances*forkAllowance.Get(r))
		if added <= allowed {
			continue
		}
		for i := range p.Steps {
			request, base := &p.Steps[i].Request, bases[i].Get(r)
			request.Set(r, base+r.RoundUp(int64(float64(request.Get(r)-base)*float64(allowed)/float64(added))))
		}
	}
}

// nearBase also has a floor, so that one fork cannot starve the next. A measured
// need keeps a pod from being cut down to fit a node, so a fork's counts only up to the base.
func nearBase(fork, base sizing.Learned) sizing.Learned {
	if base.Builds > 0 {
		fork = higher(fork, asGuess(base, sizing.OtherBuilds))
	}
	for _, r := range quantity.Resources() {
		fork.Request.Set(r, min(fork.Request.Get(r), max(2*base.Request.Get(r), forkAllowance.Get(r))))
	}
	fork.Measured = min(fork.Measured, base.Request.Memory)
	return fork
}
