package pipeline

import (
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/graph"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

func (l *linter) stepIndexes() map[string]int {
	indexes := map[string]int{}
	for i, s := range l.allSteps() {
		indexes[s.Name] = i
	}
	return indexes
}

func (l *linter) checkDependencies() {
	indexes := l.stepIndexes()
	for _, s := range l.allSteps() {
		for _, name := range s.DependsOn {
			switch _, exists := indexes[name]; {
			case exists, name == cloneName && !l.Clone.Disable, l.faults.Full():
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
	steps, indexes := l.allSteps(), l.stepIndexes()
	dependencies := make(graph.Graph, len(steps))
	for i, s := range steps {
		for _, name := range s.DependsOn {
			if named, ok := indexes[name]; ok {
				dependencies[i] = append(dependencies[i], named)
			}
		}
	}
	_, cycle := dependencies.Order()
	if cycle == nil {
		return
	}
	names := make([]string, len(cycle))
	for i, member := range cycle {
		names[i] = yamldoc.Quote(steps[member].Name)
	}
	l.refuse(steps[cycle[0]].Place, "depends_on", "depends_on: the dependencies form a cycle, %s; remove one of them", strings.Join(names, " -> "))
}
