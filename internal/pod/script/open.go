package script

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// ShellDir is a volume that only a step which may stay open has, each its own. It has these files:
//
//	variables  from the step's script: its variables and its directory, as lines of shell
//	open       from the launcher: the step's exit code, for as long as it is open
//	entered    from entrance/enter.sh, once somebody has
//	left       from entrance/enter.sh, once the step may close
const ShellDir = "/run/drone-scripts/shell"

const (
	entranceFile = "_shell.sh"
	rcFile       = "_shellrc.sh"
)

// Entrance gives the scripts that let a person into an open step.
func Entrance() []File {
	return []File{
		{Key: entranceFile, Name: entranceFile, Text: assemble("entrance/enter.sh")},
		{Key: rcFile, Name: rcFile, Text: assemble("entrance/rc.sh")},
	}
}

// EnterShell is the command that opens an interactive shell in an open step. The step closes when that shell ends.
func EnterShell() []string { return []string{"/bin/sh", Dir + "/" + entranceFile} }

// CheckShell is the command that succeeds if a step is open.
func CheckShell() []string { return append(EnterShell(), "check") }

// CloseShell is the command that closes an open step.
func CloseShell() []string { return append(EnterShell(), "close") }

// ExitNotOpen is the exit code of all three in a step that could stay open, and has not failed.
const ExitNotOpen = 3

// saveCall hides the trace of set -x, and any error, which could quote a secret.
const saveCall = "{ __save || :; } 2>/dev/null"

// saveDefinition has the step's variables saved when its script ends. They are saved before
// each command too, since a step can set a trap of its own, replace its shell, or be killed.
// Without POSIXLY_CORRECT, the bash that reads them passes over an error.
const saveDefinition = `__save() (
	set +aeux
	umask 077
	unset POSIXLY_CORRECT
	__directory=$PWD
	{ set; export -p; } >|` + ShellDir + `/variables
)
trap '` + saveCall + `' EXIT
`

// maxOpen bounds what a step can say of how long it stays open.
const maxOpen = 24 * time.Hour

// Open is what the launcher says of a step that has failed, and stays open.
type Open struct {
	ExitCode int
	// For is how long it stays open if nobody enters it.
	For time.Duration
}

// stayOpen counts only the first such line, and only a failure.
func (p *progress) stayOpen(f fields) {
	code, hasCode := f.integer("code")
	seconds, hasTime := f.number("seconds", maxOpen.Seconds())
	if p.open || !hasCode || !hasTime || code <= 0 || code > 255 || code == plan.ExitEarly {
		return
	}
	p.open = true
	delete(f, "seconds")
	if hasFigures(f) {
		tell(p.on.Used, p.addFigures(f))
	}
	tell(p.on.Opened, Open{ExitCode: code, For: time.Duration(seconds) * time.Second})
}
