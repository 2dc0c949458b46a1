package usage

import (
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// finding is a request that one step should change.
type finding struct {
	resource quantity.Resource
	fit      need.Fit
	request  int64
}

func (f finding) isFar() bool { return f.fit == need.TooLow || f.fit == need.TooHigh }

// judge finds nothing where the step ran out of memory, as that has its own cure.
func judge(step Step, sizes sizing.Result) (findings []finding) {
	for _, r := range []quantity.Resource{quantity.Memory, quantity.CPU} {
		if step.Run.Quality.IsKilled() || IsLearned(sizes, step.Sized, r) {
			continue
		}
		f := compare(step.Sized, step.needWithHistory(r))
		isWaste := f.fit == need.TooHigh || f.fit == need.SlightlyHigh
		if f.request > 0 && (!isWaste || !step.isBrief()) {
			findings = append(findings, f)
		}
	}
	return findings
}

// needWithHistory covers the memory of the step's earlier runs too, as this one may be lighter.
func (s Step) needWithHistory(r quantity.Resource) need.Need {
	n, learned := s.Run.Need(r), s.Sized.Learned
	if r == quantity.Memory && n.Request > 0 && !learned.Source.IsGuess() {
		n.Request = max(n.Request, learned.Request.Memory)
	}
	return n
}

// compare leaves a share of the stage total out of waste, since a smaller request
// would only move it to another step. It counts against risk, as it is reserved.
func compare(step sizing.Sized, n need.Need) finding {
	r := n.Resource
	if n.Request == 0 {
		return finding{}
	}
	n.Request = allowed(step, r, n.Request)
	asked, held := step.Base.Get(r), step.Unscaled.Get(r)
	fit := n.Fit(asked)
	switch {
	case fit == need.TooHigh, fit == need.SlightlyHigh:
		return finding{r, fit, n.Request}
	case fit != need.TooLow && fit != need.SlightlyLow, n.Request <= asked:
		return finding{}
	case n.Fit(held) == need.TooLow && n.Request > held+held/10: // a maximum may allow hardly more
		return finding{r, need.TooLow, n.Request}
	case n.IsLowerBound:
		return finding{r, need.SlightlyLow, max(n.Request, held)}
	}
	return finding{r, need.SlightlyLow, n.Request}
}

// allowed gives the nearest request that the step would get by asking.
func allowed(step sizing.Sized, r quantity.Resource, request int64) int64 {
	request = within(max(request, step.MinRequest.Get(r)), step.MaxRequest.Get(r))
	// Whoever limits a step's CPU wants it to wait.
	if r == quantity.CPU {
		return within(request, step.OwnLimit.CPU)
	}
	return request
}
