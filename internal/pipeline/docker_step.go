package pipeline

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func (d dialect) decodeStep(n node, kind string) *Step {
	s, n := openStep(n, kind)
	n.Fields(s.dockerFields())
	s.Detach = s.Detach || kind == "service"
	s.Privileged = s.Privileged && !d.windows
	s.readDockerProgram(n)
	d.readMemory(s, n)
	d.readMounts(s, n)
	d.readDevices(s, n)
	d.checkNames(s, n)
	s.dropUnusableTimeoutAndRetries(n)
	return s
}

// dockerFields ignores the keys that depend on others, which are read afterwards.
func (s *Step) dockerFields() fields {
	known := s.fieldsWithAlias()
	maps.Copy(known, fields{
		"pull":          yamldoc.Into(&s.Pull, decodeDockerPull),
		"failure":       yamldoc.Into(&s.Failure, decodeDockerFailure),
		"user":          s.decodeDockerUser,
		"group":         noteGroup,
		"dns":           yamldoc.ListInto(&s.Resolver.Servers, decodeAddress),
		"dns_search":    yamldoc.ListInto(&s.Resolver.Searches, decodeSearchDomain),
		"extra_hosts":   yamldoc.ListInto(&s.Resolver.Hosts, decodeExtraHost),
		"network_mode":  checkNetworkMode,
		"shm_size":      yamldoc.Into(&s.SharedMemory, decodeDockerSize),
		"mem_limit":     yamldoc.Ignore,
		"memswap_limit": yamldoc.Ignore,
		"devices":       yamldoc.Ignore,
	})
	return known
}

func decodeDockerPull(n node) corev1.PullPolicy {
	return choose(n, map[string]corev1.PullPolicy{
		"always": corev1.PullAlways, "if-not-exists": corev1.PullIfNotPresent, "never": corev1.PullNever, "default": "",
	}, PullWords)
}

func decodeDockerFailure(n node) Failure {
	if failure := decodeFailure(n); failure != FailureDefault && isLowerCase(n) {
		return failure
	}
	return FailureDefault
}

// decodeDockerUser reads USER or USER:GROUP. Docker looks a name up in the image, which no pod can ask for.
func (s *Step) decodeDockerUser(n node) {
	user, group, _ := strings.Cut(strings.TrimSpace(n.Text()), ":")
	read := func(word string, target **int64) {
		id, err := strconv.ParseUint(word, 10, 31)
		switch {
		case word == "":
		case word == "root":
			*target = new(int64(0))
		case err == nil:
			*target = new(int64(id))
		default:
			n.Errorf("%s cannot be used, because Kubernetes takes only numbers; write those that the command id gives for that name in the step's image, such as 1000:1000",
				yamldoc.Quote(word))
		}
	}
	read(user, &s.User)
	read(group, &s.Group)
}

// noteGroup leaves the key without effect, since in files from Drone 0.8 it names the steps that run at once.
func noteGroup(n node) {
	n.Notef("has no effect in a Docker pipeline; write depends_on for steps that run at once, or \"user: USER:GROUP\"")
}

// readDockerProgram lets commands replace entrypoint, where in a Kubernetes pipeline it is the other way round.
func (s *Step) readDockerProgram(step node) {
	if len(s.Commands) > 0 && len(s.Entrypoint) > 0 {
		step.Get("entrypoint").Notef("has no effect, because commands run in its place; keep one or the other")
		s.Entrypoint = nil
	}
	s.noteUnusedProgram(step)
	// To Docker, one empty entry means no entrypoint, not even the image's.
	if slices.Equal(s.Entrypoint, []string{""}) {
		s.Entrypoint, s.Command = s.Command, nil
		if len(s.Entrypoint) == 0 {
			step.Get("entrypoint").Errorf("is empty, and leaves the step nothing to run; add command or commands, or remove it")
		}
	}
	if len(s.Entrypoint) > 0 && s.Retries > 0 {
		step.Get("retries").Notef("has no effect on a step with an entrypoint, as its container runs only once; write commands in its place")
		s.Retries = 0
	}
}

// decodeDockerSize reads a negative number as no size, as the Docker runner does.
func decodeDockerSize(n node) int64 {
	if number, ok := n.Value().(int64); ok && number < 0 {
		return 0
	}
	return decodeBytes(n)
}

// readMemory lets resources override mem_limit, since that is what the runner's advice tells people to write.
func (d dialect) readMemory(s *Step, step node) {
	limit := &s.Resources.Limits.Memory
	switch written := decodeDockerSize(step.Get("mem_limit")); {
	case *limit == 0:
		*limit = written
	case written != 0 && written != *limit:
		step.Get("mem_limit").Notef("has no effect, because resources.limits.memory overrides it; keep one or the other")
	}
	switch withSwap := decodeDockerSize(step.Get("memswap_limit")); {
	case withSwap == 0, withSwap == *limit:
	case *limit == 0:
		step.Get("memswap_limit").Errorf("a pod's swap cannot be limited; write \"mem_limit: %s\" in its place", quantity.FormatBytes(withSwap))
	case withSwap < *limit:
		step.Get("memswap_limit").Errorf("is below the step's memory limit, which Docker refuses too; remove it")
	default:
		step.Get("memswap_limit").Notef("a step with a memory limit gets no swap, so it is killed above %s; raise mem_limit if it needs more, and remove this key",
			quantity.FormatBytes(*limit))
	}
	if s.SharedMemory > 0 && d.windows {
		step.Get("shm_size").Notef("has no effect on Windows; remove it")
		s.SharedMemory = 0
	}
}
