// Package script is the text that runs in a step's container, and the
// lines that this text exchanges with the runner: the word to go, and the opening
// and closing lines. It touches nothing.
package script

import (
	"crypto/sha256"
	_ "embed" // for the launcher
	"encoding/hex"
	"strconv"
	"strings"
)

// Where a container finds its script, and the pod's annotations.
const (
	// Dir is deeper than /var/run, which often links to /run and gets a volume. Runtimes mount by depth.
	Dir       = "/run/drone-scripts/steps"
	StatusDir = "/run/drone"
	GateFile  = "gate"
)

// A container's name cannot begin with an underscore, so no step's file has this name.
const launcherFile = "_launch.sh"

//go:embed launch.sh
var launcher string

// Step is a step that has commands.
type Step struct {
	Container string
	Number    int
	Token     string
	Commands  []string
	// Gated makes the step wait for a Word that names it.
	Gated bool
	// Measure adds the step's use of resources to its closing line.
	Measure bool
	// Debug opens a tmate session when a command fails.
	Debug   bool
	Windows bool
}

// File gives the step's script, and its name in Dir.
func (s Step) File() (name, text string) {
	if s.Windows {
		return s.fileName(), powershell(s.Commands)
	}
	return s.fileName(), shell(s.Commands, s.Debug)
}

// Command gives the container's command. Its program is one that the
// placeholder image also has.
func (s Step) Command() []string {
	if s.Windows {
		file := "c:" + strings.ReplaceAll(Dir+"/"+s.fileName(), "/", `\`)
		return []string{"powershell", "-noprofile", "-noninteractive", "-executionpolicy", "bypass", "-file", file}
	}
	command := []string{"/bin/sh", Dir + "/" + launcherFile, s.fileName(), strconv.Itoa(s.Number), s.Token}
	if s.Gated {
		command = append(command, "gate")
	}
	if s.Measure {
		command = append(command, "measure")
	}
	return command
}

func (s Step) fileName() string {
	if s.Windows {
		return s.Container + ".ps1"
	}
	return s.Container + ".sh"
}

// Launcher gives the script that starts each step's own, and its name in Dir.
func Launcher() (name, text string) { return launcherFile, launcher }

// Token gives the mark of one container's closing line. It is no secret: it
// only has to differ from that of any other log that the step might print.
func Token(pod, container string) string {
	sum := sha256.Sum256([]byte(pod + "/" + container))
	return hex.EncodeToString(sum[:8])
}
