package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// The variables that scripts/bench sets.
const (
	otherVariable       = "BENCH_OTHER"
	otherSourceVariable = "BENCH_OTHER_SOURCE"
)

// runner is a program under measurement.
type runner struct {
	column column
	binary string
	// source is the directory that the binary was built from, or "" if that is not known.
	source string
	// isOld is true of the old runner, and false of any build of this one.
	isOld bool
	role  harness.Role
}

// findRunners returns this runner, and after it the other one if there is any.
func findRunners() ([]runner, error) {
	runners := []runner{{column: ours, binary: os.Getenv("E2E_BINARY"), source: ".", role: harness.FullRole()}}
	other := runner{column: theirs, binary: os.Getenv(otherVariable), source: os.Getenv(otherSourceVariable), role: harness.FullRole()}
	if other.binary == "" {
		return runners, nil
	}
	help, _ := exec.Command(other.binary, "--help").CombinedOutput() // a runner may exit with any code after its help
	if len(help) == 0 {
		return nil, fmt.Errorf("%s: %s prints no help: name a runner's program, or a commit", otherVariable, other.binary)
	}
	if !bytes.Contains(help, []byte("explain")) { // a command that the old runner lacks
		other.isOld, other.role = true, harness.OldRole()
	}
	return append(runners, other), nil
}
