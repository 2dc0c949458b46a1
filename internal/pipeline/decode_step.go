package pipeline

import (
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

func decodeStep(n node) *Step {
	s := decodeContainer(n, "step")
	// A name with spaces is not meant as a host name.
	if s.Detach && !strings.Contains(s.Name, " ") {
		noteHostName(n.Called("step", s.Name), s.Name)
	}
	return s
}

func decodeService(n node) *Step {
	s := decodeContainer(n, "service")
	noteHostName(n.Called("service", s.Name), s.Name)
	return s
}

// openStep returns a step with none of its keys, and its node under the step's name.
func openStep(n node, kind string) (*Step, node) {
	if name := n.Peek("name"); name != "" {
		n = n.Called(kind, name)
	}
	if n.IsNull() {
		n.Errorf("the entry is empty; give the %s a name and an image, or remove its dash", kind)
	}
	return &Step{Place: n.Place()}, n
}

func decodeContainer(n node, kind string) *Step {
	s, n := openStep(n, kind)
	n.Fields(s.fieldsWithAlias())
	s.Detach = s.Detach || kind == "service"
	s.noteUnusedProgram(n)
	s.noteSplitArguments(n)
	s.dropUnusableTimeoutAndRetries(n)
	return s
}

func (s *Step) fieldsWithAlias() fields {
	known := s.fields()
	known["trigger"] = misplaced("when", &s.When)
	return known
}

func (s *Step) fields() fields {
	return fields{
		"name":        text(&s.Name),
		"image":       text(&s.Image),
		"pull":        yamldoc.Into(&s.Pull, decodePull),
		"commands":    texts(&s.Commands),
		"command":     texts(&s.Command),
		"entrypoint":  texts(&s.Entrypoint),
		"shell":       text(&s.Shell),
		"working_dir": text(&s.WorkingDir),
		"detach":      boolean(&s.Detach),
		"rerun":       yamldoc.Into(&s.Rerun, decodeStepRerun),
		"depends_on":  yamldoc.Into(&s.DependsOn, decodeDependencies),
		"when":        conditions(&s.When),
		"failure":     yamldoc.Into(&s.Failure, decodeFailure),
		"ready":       yamldoc.Optional(&s.Ready, decodeReady),
		"timeout":     yamldoc.Into(&s.Timeout, decodeStepTimeout),
		"retries":     yamldoc.Into(&s.Retries, decodeRetries),
		"environment": yamldoc.Into(&s.Environment, decodeEnvironment),
		"settings":    yamldoc.Into(&s.Settings, decodeSettings),
		"layer_cache": yamldoc.Optional(&s.LayerCache, node.Bool),
		"privileged":  boolean(&s.Privileged),
		"user":        yamldoc.Into(&s.User, decodeID),
		"group":       yamldoc.Into(&s.Group, decodeID),
		"resources":   s.decodeResources,
		"volumes":     yamldoc.ListInto(&s.Volumes, decodeMount),
	}
}

func decodeFailure(n node) Failure {
	return choose(n, map[string]Failure{
		"ignore": FailureIgnore, "fast": FailureFast, "fast-fail": FailureFast, "fail-fast": FailureFast, "always": FailureDefault,
	}, "ignore or fast")
}

func decodeDependencies(n node) []string {
	var names []string
	seen := map[string]bool{}
	for _, name := range n.Strings() {
		if !seen[name] {
			names, seen[name] = append(names, name), true
		}
	}
	return names
}

// decodeID reads a user or a group. Kubernetes takes only numbers, and root is
// the one name whose number is the same in every image. To ignore another name
// would leave the step to run as the image's user, which is usually root.
func decodeID(n node) *int64 {
	word := strings.TrimSpace(n.Text())
	if _, isNumber := yamldoc.ParseInt(word); isNumber {
		return new(n.Int(0, maxInt32))
	}
	switch word {
	case "":
	case "root":
		n.Notef("Kubernetes takes only numbers, so root is read as 0; write 0")
		return new(int64(0))
	default:
		n.Errorf("%s cannot be used, because Kubernetes takes only numbers; write one each for user and group, such as 1000", yamldoc.Quote(word))
	}
	return nil
}
