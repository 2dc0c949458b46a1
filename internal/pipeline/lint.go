package pipeline

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/validity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

const (
	cloneName     = "clone"
	maxNameLength = 100
)

// Lint checks the structure. The error holds every fault, one a line.
// Dependencies may name later steps; "clone" is a valid one unless the clone step is disabled.
func (p *Pipeline) Lint() error {
	l := linter{Pipeline: p, faults: slices.Clone(p.Mistakes)}
	l.checkStageLimits()
	l.checkNames()
	l.checkSteps()
	l.checkVariables()
	l.checkDependencies()
	l.checkCycles()
	l.checkVolumes()
	l.checkMounts()
	return l.faults.Err()
}

type linter struct {
	*Pipeline
	faults yamldoc.Problems
}

func (l *linter) refuse(at Place, key, format string, args ...any) {
	if !l.faults.Full() {
		l.faults.Add(at.Problem(key, format, args...))
	}
}

func (l *linter) checkStageLimits() {
	if l.Resources.Limits != (quantity.Amounts{}) {
		l.refuse(l.Place, "resources.limits", "resources.limits: a pipeline cannot have limits; set them on its steps")
	}
}

func (l *linter) checkNames() {
	lines := map[string]int{}
	for _, s := range l.allSteps() {
		line, taken := lines[s.Name]
		switch {
		case strings.TrimSpace(s.Name) == "":
			l.refuse(s.Place, "name", "a step or service has no name; add one, such as \"name: test\"")
		case utf8.RuneCountInString(s.Name) > maxNameLength:
			l.refuse(s.Place, "name", "the name is longer than %d characters; shorten it", maxNameLength)
		case s.Name == cloneName && !l.Clone.Disable:
			l.refuse(s.Place, "name", "the name belongs to the clone step; choose another, or set clone.disable to true")
		case taken:
			l.refuse(s.Place, "name", "the name is also used on line %d; give each step and service its own", line)
		default:
			lines[s.Name] = s.Place.Line
		}
	}
}

func (l *linter) checkSteps() {
	for _, s := range l.allSteps() {
		if strings.TrimSpace(s.Image) == "" {
			l.refuse(s.Place, "image", "there is no image; add one, such as \"image: alpine:3\"")
		}
		if s.Ready != nil && !s.Detach {
			l.refuse(s.Place, "ready", "ready: only a service or a detached step can have a readiness check; add \"detach: true\", or remove it")
		}
	}
}

func (l *linter) checkVariables() {
	for _, name := range slices.Sorted(maps.Keys(l.Environment)) {
		l.checkVariable(l.Place, "environment", name, name, l.Environment[name])
	}
	for _, s := range l.allSteps() {
		for _, name := range slices.Sorted(maps.Keys(s.Environment)) {
			l.checkVariable(s.Place, "environment", name, name, s.Environment[name].Text)
		}
		for _, name := range slices.Sorted(maps.Keys(s.Settings)) {
			l.checkVariable(s.Place, "settings", strings.ToLower(strings.TrimPrefix(name, settingPrefix)), name, s.Settings[name].Text)
		}
	}
}

func (l *linter) checkVariable(at Place, block, key, name, value string) {
	if !validity.IsVariableName(name) {
		l.refuse(at, block+"."+key, "%s: Kubernetes refuses \"%s\" as the name of a variable; use up to 253 letters, digits, _, - and ., with no digit first",
			block, yamldoc.KeyLabel(key))
	} else if strings.ContainsRune(value, 0) {
		l.refuse(at, block+"."+key, "%s.%s: no variable can hold a NUL character; encode the value, for example as base64", block, key)
	}
}
