package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// restricts is true of a variable without which builds may do more, or run elsewhere.
func restricts(name string) bool {
	return slices.ContainsFunc([]string{
		"DRONE_LIMIT_", "DRONE_NAMESPACE_", "DRONE_UNTRUSTED_", "DRONE_POD_", "DRONE_POLICY_FILE", "DRONE_NETRC_CLONE_ONLY",
		"DRONE_SERVICE_ACCOUNT_DEFAULT", "DRONE_NODE_SELECTOR_DEFAULT", "DRONE_RUNNER_LABELS",
	}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// CheckRestrictions fails if a variable that restricts builds is set only under a misspelt name.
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
		if right := nearest(strings.ToUpper(name), known); isSet[name] && !isSet[right] && restricts(right) && yamldoc.IsTypo(name, right) {
			errs = append(errs, fmt.Errorf("%s is not a setting of this runner, and builds would run without %s: correct the name, or remove the variable", name, right))
		}
	}
	return errors.Join(errs...)
}
