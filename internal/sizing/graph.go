package sizing

import (
	"fmt"
	"math/big"
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/sizing/table"
)

// withoutImplied returns the steps with only the dependencies that no others
// imply. That leaves few of a dense graph's, which keeps the min-cut fast.
func withoutImplied(steps []Step) ([]Step, error) {
	order, err := runOrder(steps)
	if err != nil {
		return nil, err
	}
	steps = slices.Clone(steps)
	ancestors, listed := make([]big.Int, len(steps)), make([]bool, len(steps))
	for place, i := range order {
		clear(listed)
		for _, before := range steps[i].After {
			listed[before] = true
		}
		steps[i].After = nil
		// Only a later step can imply an earlier one, so the latest go first.
		for _, before := range slices.Backward(order[:place]) {
			if known := &ancestors[i]; listed[before] && known.Bit(before) == 0 {
				steps[i].After = append(steps[i].After, before)
				known.Or(known, &ancestors[before]).SetBit(known, before, 1)
			}
		}
	}
	return steps, nil
}

// runOrder lists the steps so that each comes after all that it waits for.
func runOrder(steps []Step) (order []int, err error) {
	entered, left := make([]bool, len(steps)), make([]bool, len(steps))
	var visit func(i int) error
	visit = func(i int) error {
		if left[i] {
			return nil
		}
		if entered[i] {
			return fmt.Errorf("step %s waits for itself: break the cycle in depends_on", table.Quote(steps[i].Name))
		}
		entered[i] = true
		for _, before := range steps[i].After {
			if err := visit(before); err != nil {
				return err
			}
		}
		left[i], order = true, append(order, i)
		return nil
	}
	for i := range steps {
		if err := visit(i); err != nil {
			return nil, err
		}
	}
	return order, nil
}
