package compiler

import (
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/graph"
)

// orderSteps decides which steps each step waits for.
func orderSteps(d *draft) error {
	declared := declaredOrder(d.declared)
	order, cycle := declared.Order()
	if cycle != nil {
		return d.declared[cycle[0]].errorf("depends_on", "depends_on: the step waits for itself; break the cycle")
	}
	after := runningOrder(d, declared, order)
	for _, s := range d.steps {
		for _, number := range after[s.Number] {
			s.DependsOn = append(s.DependsOn, d.step(number).Name)
		}
	}
	waitForServices(d, after)
	ancestors := after.Ancestors()
	for _, s := range d.steps {
		s.After, s.ancestors = after[s.Number], ancestors[s.Number]
	}
	return nil
}

// declaredOrder returns, by their indexes, the steps that each one follows directly: the
// one before it, or, once any step has depends_on, those that it names, else the clone step.
func declaredOrder(steps []*step) graph.Graph {
	isGraph := slices.ContainsFunc(steps, func(s *step) bool { return len(s.source.DependsOn) > 0 })
	indexes := make(map[string]int, len(steps))
	for i, s := range steps {
		indexes[s.Name] = i
	}
	before := make(graph.Graph, len(steps))
	for i, s := range steps {
		for _, name := range s.source.DependsOn {
			if named, ok := indexes[name]; ok {
				before[i] = append(before[i], named)
			}
		}
		switch {
		case i == 0 || len(before[i]) > 0:
		case !isGraph && !s.servesSocket:
			before[i] = []int{i - 1}
		case steps[0].isClone:
			before[i] = []int{0}
		}
	}
	return before
}

// runningOrder returns the graph of the steps that can run, by their numbers. It looks
// through the other steps, so that the order still holds between those on either side.
func runningOrder(d *draft, declared graph.Graph, order []int) graph.Graph {
	after, nearest := make(graph.Graph, len(d.steps)+1), make([]graph.Set, len(declared))
	for _, i := range order {
		for _, before := range declared[i] {
			if earlier := d.declared[before]; earlier.runs {
				nearest[i].Add(earlier.Number)
			} else {
				nearest[i].AddAll(nearest[before])
			}
		}
		if s := d.declared[i]; s.runs {
			after[s.Number] = slices.Collect(nearest[i].All())
		}
	}
	return after
}

// waitForServices puts each service before the steps that it does not itself
// wait for. Taking one service at a time keeps two of them from forming a cycle.
func waitForServices(d *draft, after graph.Graph) {
	for _, service := range d.steps {
		if !service.isService {
			continue
		}
		needed := after.AncestorsOf(service.Number)
		for _, s := range d.steps {
			at, has := slices.BinarySearch(after[s.Number], service.Number)
			if s.waitsFor(service) && !has && !needed.Has(s.Number) {
				after[s.Number] = slices.Insert(after[s.Number], at, service.Number)
			}
		}
	}
}

// waitsFor lets the steps that do not need the stage's own Docker daemon run while it starts.
func (s *step) waitsFor(service *step) bool {
	if service.servesSocket {
		return s.hasSocket()
	}
	return !s.isService
}
