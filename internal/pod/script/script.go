// Package script is the text that runs in a step's container, and the lines that this text
// exchanges with the runner. It touches nothing.
//
//	shell.go, powershell.go  a step's own script, made from its commands
//	launcher/main.sh         the launcher, which starts, measures, times and retries that script
//	open.go                  how a step that has failed stays open, and is entered
//	probe.go                 the launcher's sampler alone, beside an image's own program
//	signal.go                the start signal, from the runner to the launcher
//	line.go                  the format of all that the launcher reports, and its parser
//	scanner.go, progress.go  take those lines out of a step's output, and say what they mean
package script

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"time"
)

// Where a container finds its script, and the pod's annotations.
const (
	// Dir is deeper than /var/run, which often links to /run and gets a volume. Runtimes mount by depth.
	Dir       = "/run/drone-scripts/steps"
	StatusDir = "/run/drone"
	GateFile  = "gate"
)

// Step is a step that has commands.
type Step struct {
	Container string
	Number    int
	Token     string
	Commands  []string
	// Program, in place of Commands, is the image's own. It is not echoed, and gets the clone credentials as variables.
	Program string
	// Workspace is where no credentials may be written, and what Measure sizes.
	Workspace string
	// WorkingDir, if set, is made and entered at the step's turn.
	WorkingDir string
	// Gated makes the step wait for a start signal that names it.
	Gated bool
	// Measure has the step's use of resources reported while it runs, and in its closing line.
	Measure bool
	// MemoryDirs has a folder on each of the step's filesystems in memory. Measure reports their files too.
	MemoryDirs []string
	// Timeout, in whole seconds, bounds each try. Neither it nor Retries holds on Windows.
	Timeout time.Duration
	Retries int
	// OpenUntil, unless it is zero, has the step stay open if it fails, until then at the latest. That needs ShellDir and the Entrance.
	OpenUntil time.Time
	// Tmate opens a tmate session when a command fails.
	Tmate   bool
	Windows bool
}

// File is one of the files in Dir.
type File struct {
	// Key is its name in the Secret, for people. Name is its name in Dir, which
	// shows in the list of processes, and so has nothing of the pipeline.
	Key, Name string
	Text      string
}

// File gives the step's script.
func (s Step) File() File {
	if s.Windows {
		return File{Key: s.Container + ".ps1", Name: s.windowsFile(), Text: powershell(s.Commands)}
	}
	return File{Key: s.Container + ".sh", Name: strconv.Itoa(s.Number) + ".sh", Text: s.shell()}
}

// Command gives the container's command. Its program is one that the
// placeholder image also has.
func (s Step) Command() []string {
	if s.Windows {
		file := "c:" + strings.ReplaceAll(Dir+"/"+s.windowsFile(), "/", `\`)
		return []string{"powershell", "-noprofile", "-noninteractive", "-executionpolicy", "bypass", "-file", file}
	}
	return []string{"/bin/sh", Dir + "/" + launcherFile, strconv.Itoa(s.Number)}
}

func (s Step) windowsFile() string { return strconv.Itoa(s.Number) + ".ps1" }

// Token gives the mark of the launcher's lines in one container. It is no secret: it
// only has to differ from that of any other log that the step might print.
func Token(pod, container string) string {
	sum := sha256.Sum256([]byte(pod + "/" + container))
	return hex.EncodeToString(sum[:8])
}
