package sizing

import (
	"cmp"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Size sizes a pod. It fails on input that is out of range, and where no pod
// can satisfy both the runner's settings and the LimitRanges.
func Size(in Input) (Result, error) {
	if err := validate(in); err != nil {
		return Result{}, err
	}
	steps, err := withoutImplied(in.Steps)
	if err != nil {
		return Result{}, err
	}
	in.Steps = steps
	result, err := size(in)
	if in.Learn == Show && err == nil {
		in.Learn = Apply
		if applied, err := size(in); err == nil {
			result.IfApplied = &applied
		}
	}
	return result, err
}

func size(in Input) (Result, error) {
	result, err := sizeColumns(in)
	if err == nil && in.Ceiling != (quantity.Amounts{}) {
		in.Ceiling = quantity.Amounts{}
		if uncut, err := sizeColumns(in); err == nil {
			result.uncut = uncut.Total
		}
	}
	return result, err
}

func sizeColumns(in Input) (Result, error) {
	result := newResult(in)
	for _, r := range quantity.Resources() {
		c := newColumn(in, r)
		c.keepLimitsOfRatio(in)
		if err := c.sizeAsSum(); err != nil {
			return Result{}, err
		}
		c.recordSum(&result)
		peak, heaviest := c.findPeak()
		c.holdRatioWhileScaling()
		c.allot(result.Reserve, peak, heaviest).recordRequests(&result)
		c.allot(Peak, peak, heaviest).recordPeak(&result, heaviest)
	}
	if err := fitExtended(in.LimitRanges, &result); err != nil {
		return Result{}, err
	}
	result.liftPodStorageLimit()
	result.LimitRanges = rangesAtWork(in.LimitRanges, result.Steps)
	return result, nil
}

// sizeAsSum applies the rules in order. No pass breaks a bound that an earlier one has met.
func (c *column) sizeAsSum() error {
	if err := c.checkSettingsFitRanges(); err != nil {
		return err
	}
	c.setLimits()
	c.setRequests()
	c.applyDefaultLimit()
	if err := c.fitPodMaximum(); err != nil {
		return err
	}
	c.fitLimitsToPodMinimum()
	c.fitContainerRatio()
	c.raiseToEstimates()
	c.boundGuesses()
	c.shareStageTotal()
	c.raiseAfterEviction()
	c.cutToCeiling()
	if err := c.fitPodMinimum(); err != nil {
		return err
	}
	if err := c.addLimitsForRatio(); err != nil {
		return err
	}
	c.fitPodRatio()
	return nil
}

func newResult(in Input) Result {
	result := Result{Reserve: cmp.Or(in.Reserve, Auto), Learn: cmp.Or(in.Learn, Off), Disk: in.Disk, Steps: make([]Sized, len(in.Steps)), input: in}
	for i, step := range in.Steps {
		result.Steps[i] = Sized{Name: step.Name, Image: step.Image, Clone: step.Clone, Privileged: step.Privileged, OwnRequest: step.Request, OwnLimit: step.Limit, Learned: step.Learned}
		for name, n := range step.Extended {
			if n > 0 {
				result.Steps[i].Extended = plus(result.Steps[i].Extended, name, n)
				result.Extended = plus(result.Extended, name, n)
			}
		}
	}
	return result
}

func (c *column) recordSum(result *Result) {
	r := c.resource
	for i, cell := range c.cells {
		step := &result.Steps[i]
		step.Limit.Set(r, cell.limit)
		*step.LimitRules.field(r) = cell.limitRule
		step.Base.Set(r, cell.base)
		step.Unscaled.Set(r, cell.request)
		*step.unscaledRules.field(r) = cell.requestRule
		step.MinRequest.Set(r, cell.minRequest)
		step.MaxRequest.Set(r, lower(c.maximum, cell.maxLimit))
		step.MaxLimit.Set(r, cell.maxLimit)
		step.unestimated.Set(r, cell.unestimated)
		if cell.estimate.amount > 0 && !cell.estimate.rule.comesFromRange() {
			*step.Estimated.field(r) = cell.estimate.rule
		}
		c.recordOrigins(cell, result.input.Steps[i], step)
		step.Warnings = append(step.Warnings, c.stepWarnings(cell)...)
	}
	result.floor.Set(r, max(c.total, c.pod.min.value, c.podAfterEviction()))
	result.Sum.Set(r, c.requests())
	result.evident.Set(r, c.evident)
	result.Warnings = append(result.Warnings, c.warnings...)
}

func (c *column) recordPeak(result *Result, heaviest []int) {
	var names []string
	for _, i := range heaviest {
		names = append(names, c.cells[i].name)
	}
	result.Peak.Set(c.resource, c.requests())
	switch c.resource {
	case quantity.CPU:
		result.PeakCPU = names
	case quantity.Memory:
		result.PeakMemory = names
	case quantity.Storage:
	}
}

func (c *column) recordRequests(result *Result) {
	for i, cell := range c.cells {
		result.Steps[i].Request.Set(c.resource, cell.request)
		*result.Steps[i].RequestRules.field(c.resource) = cell.requestRule
	}
	result.Total.Set(c.resource, c.requests())
}
