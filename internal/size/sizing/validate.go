package sizing

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// Within these bounds no sum over a pod overflows.
const (
	maxSteps  = 4096
	maxAmount = quantity.PiB
)

func validate(in Input) error {
	if len(in.Steps) > maxSteps {
		return fmt.Errorf("the stage has %d steps, and a pod can be sized for %d at most: split it into several pipelines", len(in.Steps), maxSteps)
	}
	if !slices.Contains([]Reserve{"", Sum, Peak, Auto}, in.Reserve) {
		return fmt.Errorf("%.64q is not a way to reserve: write sum, peak or auto", in.Reserve)
	}
	if err := checkRange(in.Minimum, in.Maximum, in.Total, in.Limit); err != nil {
		return fmt.Errorf("the stage's or the runner's resources: %w", err)
	}
	for _, step := range in.Steps {
		if err := checkStep(step, len(in.Steps)); err != nil {
			return fmt.Errorf("step %s: %w", text.Quote(step.Name), err)
		}
	}
	return nil
}

func checkStep(step Step, steps int) error {
	for _, i := range step.After {
		if i < 0 || i >= steps {
			return fmt.Errorf("it waits for step number %d of %d", i+1, steps)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(step.Extended)) {
		if n := step.Extended[name]; n < 0 || n > maxAmount {
			return fmt.Errorf("%s of %d is out of range: ask for what one node can hold", text.Label(string(name)), n)
		}
	}
	return checkRange(step.Request, step.Limit)
}

func checkRange(all ...quantity.Amounts) error {
	for _, amounts := range all {
		for _, r := range quantity.Resources() {
			if n := amounts.Get(r); n < 0 || n > maxAmount {
				return fmt.Errorf("%s of %s is out of range (0 to %s): ask for what one node can hold", r, r.Format(n), r.Format(maxAmount))
			}
		}
	}
	return nil
}
