package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// isRestriction is true of a variable without which builds may do more, or run elsewhere.
func isRestriction(name string) bool {
	return slices.ContainsFunc([]string{
		"DRONE_LIMIT_", "DRONE_NAMESPACE_", "DRONE_UNTRUSTED_", "DRONE_POD_", "DRONE_POLICY_FILE", "DRONE_NETRC_CLONE_ONLY",
		"DRONE_SERVICE_ACCOUNT_DEFAULT", "DRONE_NODE_SELECTOR_DEFAULT", "DRONE_RUNNER_LABELS",
	}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// CheckRestrictions fails if a variable that restricts builds is set only under a mistyped name.
// A daemon that started without it would run the builds that its operator means to keep out.
// The entries of environ are NAME=value.
func CheckRestrictions(environ []string) error {
	known, isSet := Variables(), map[string]bool{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		isSet[name] = strings.TrimSpace(value) != ""
	}
	var errs []error
	for _, name := range unknownVariables(environ) {
		if right := nearest(strings.ToUpper(name), known); isSet[name] && !isSet[right] && isRestriction(right) && yamldoc.IsTypo(name, right) {
			errs = append(errs, fmt.Errorf("%s is not a setting of this runner, and builds would run without %s: correct the name, or remove the variable", name, right))
		}
	}
	return errors.Join(errs...)
}

// serviceLink matches what Kubernetes sets for a Service whose name begins with drone.
var serviceLink = regexp.MustCompile(`_SERVICE_(HOST|PORT(_\w+)?)$|_PORT_\d+_(TCP|UDP|SCTP)(_\w+)?$|_PORT=(tcp|udp|sctp)://`)

// Mistyped has a message for each DRONE_* variable that the runner does not
// read. The entries of environ are NAME=value.
func Mistyped(environ []string) []string {
	known := Variables()
	var messages []string
	for _, name := range unknownVariables(environ) {
		message := name + " is not a setting of this runner"
		if near := nearest(strings.ToUpper(name), known); near != "" {
			message += fmt.Sprintf("; did you mean %s?", near)
		}
		messages = append(messages, message)
	}
	return messages
}

func unknownVariables(environ []string) []string {
	known := Variables()
	var names []string
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		isLink := serviceLink.MatchString(name) || serviceLink.MatchString(entry)
		if strings.HasPrefix(strings.ToUpper(name), "DRONE_") && !slices.Contains(known, name) && !isLink {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// nearest returns "" if more than a third of the name would have to change.
func nearest(name string, known []string) string {
	best, minDistance := "", len(name)/3+1
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(name, candidate); d < minDistance {
			best, minDistance = candidate, d
		}
	}
	return best
}
