package pipeline

import (
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

func (l *linter) stepsByName() map[string]*Step {
	steps := map[string]*Step{}
	for _, s := range l.allSteps() {
		steps[s.Name] = s
	}
	return steps
}

func (l *linter) checkDependencies() {
	steps := l.stepsByName()
	for _, s := range l.allSteps() {
		for _, name := range s.DependsOn {
			switch {
			case steps[name] != nil, name == cloneName && !l.Clone.Disable, l.faults.Full():
			case name == cloneName:
				l.refuse(s.Place, "depends_on", "depends_on: the clone step is disabled; remove \"clone\" from the list")
			default:
				l.refuse(s.Place, "depends_on", "depends_on: there is no step or service named %s; %s", yamldoc.Quote(name), l.suggestStep(name, s))
			}
		}
	}
}

func (l *linter) suggestStep(name string, asker *Step) string {
	var names []string
	for _, s := range l.allSteps() {
		if s != asker && len(s.Name) <= maxNameLength {
			names = append(names, s.Name)
		}
	}
	if near := yamldoc.Nearest(name, names); near != "" {
		return "did you mean " + yamldoc.Quote(near) + "?"
	}
	return "correct the name or remove it"
}

// checkCycles reports the first cycle only, as the others often share its cause.
func (l *linter) checkCycles() {
	search := cycleSearch{steps: l.stepsByName(), cleared: map[*Step]bool{}}
	for _, s := range l.allSteps() {
		cycle := search.from(s, nil)
		if cycle == nil {
			continue
		}
		names := make([]string, len(cycle))
		for i, member := range cycle {
			names[i] = yamldoc.Quote(member.Name)
		}
		l.refuse(cycle[0].Place, "depends_on", "depends_on: the dependencies form a cycle, %s; remove one of them", strings.Join(names, " -> "))
		return
	}
}

type cycleSearch struct {
	steps   map[string]*Step
	cleared map[*Step]bool
}

// from returns a cycle that s leads to, with its first step again at the end.
func (c cycleSearch) from(s *Step, trail []*Step) []*Step {
	if s == nil || c.cleared[s] {
		return nil
	}
	start := slices.Index(trail, s)
	if trail = append(trail, s); start >= 0 {
		return trail[start:]
	}
	for _, name := range s.DependsOn {
		if cycle := c.from(c.steps[name], trail); cycle != nil {
			return cycle
		}
	}
	c.cleared[s] = true
	return nil
}
