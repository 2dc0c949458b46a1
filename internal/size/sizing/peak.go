package sizing

import (
	"fmt"
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/graph"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// withoutImplied returns the steps with only the dependencies that no others
// imply. That leaves few of a dense graph's, which keeps the min-cut fast.
func withoutImplied(steps []Step) ([]Step, error) {
	after := make(graph.Graph, len(steps))
	for i, step := range steps {
		after[i] = step.After
	}
	if _, cycle := after.Order(); cycle != nil {
		return nil, fmt.Errorf("step %s waits for itself: break the cycle in depends_on", text.Quote(steps[cycle[0]].Name))
	}
	steps = slices.Clone(steps)
	for i, before := range after.Reduced() {
		steps[i].After = before
	}
	return steps, nil
}

// findPeak gives the most that can be in use at one moment, and the steps that are then running.
func (c *column) findPeak() (peak int64, heaviest []int) {
	if c.resource == quantity.Storage {
		return c.requests(), nil // what a step wrote stays until the pod is gone
	}
	return c.heaviestBy(func(cell *cell) int64 { return cell.base })
}

func (c *column) peakOf(figure func(*cell) int64) int64 {
	peak, _ := c.heaviestBy(figure)
	return peak
}

func (c *column) heaviestBy(figure func(*cell) int64) (peak int64, heaviest []int) {
	weights := c.figures(figure)
	heaviest = heaviestTogether(c.steps, weights)
	for _, i := range heaviest {
		peak += weights[i]
	}
	return peak, heaviest
}

// heaviestTogether returns the heaviest set of steps of which none has to end
// before another starts: a maximum-weight antichain.
//
// By Dilworth's theorem its weight is the total less the most that steps can
// hand on to later ones, which is a maximum flow. Each step has an end, which
// offers its weight, and a start, which takes up to its weight. What a start
// does not take flows on through its end, so the graph needs no transitive
// closure. A detached step never ends, so it offers nothing of its own.
func heaviestTogether(steps []Step, weights []int64) []int {
	start, end := func(i int) int { return 2 * i }, func(i int) int { return 2*i + 1 }
	source, sink := 2*len(steps), 2*len(steps)+1
	edges := 3 * len(steps)
	for _, step := range steps {
		edges += len(step.After)
	}
	net := newNetwork(sink+1, edges)
	for i, step := range steps {
		if !step.Detached {
			net.connect(source, end(i), weights[i])
		}
		for _, before := range step.After {
			net.connect(end(before), start(i), unbounded)
		}
		net.connect(start(i), end(i), unbounded)
		net.connect(start(i), sink, weights[i])
	}
	net.saturate(source, sink)

	var together []int
	for i, step := range steps {
		if weights[i] > 0 && !net.reached(start(i)) && (step.Detached || net.reached(end(i))) {
			together = append(together, i)
		}
	}
	return together
}
