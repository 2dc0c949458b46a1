package config

import (
	"fmt"
	"testing"
)

func TestARestrictionUnderAMisspeltNameIsAnError(t *testing.T) {
	for entry, right := range map[string]string{
		"DRONE_LIMIT_REPO=acme/*": "DRONE_LIMIT_REPOS", "DRONE_POLICYFILE=/p.yml": "DRONE_POLICY_FILE", "drone_netrc_clone_only=true": "DRONE_NETRC_CLONE_ONLY",
	} {
		mentions(t, fmt.Sprint(CheckRestrictions([]string{entry})), "builds would run without "+right)
		equal(t, "beside the right name", CheckRestrictions([]string{entry, right + "=x"}), nil)
	}
	equal(t, "harmless ones", CheckRestrictions([]string{"DRONE_RUNNER_CAPACTY=5", "DRONE_LIMIT_REPO=", "DRONE_RUNNER_NETWORKS=a", "DRONE_POD_NAME=runner-1"}), nil)
}
