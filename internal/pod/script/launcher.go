package script

import (
	"embed"
	"strings"
	"sync"
)

// A container's name cannot begin with an underscore, so no step's file has this name.
const launcherFile = "_launch.sh"

// launcherSources are the launcher's files. Start reading at main.sh.
//
//go:embed launcher/*.sh
var launcherSources embed.FS

var launcherText = sync.OnceValue(func() string { return assemble("main.sh") })

// Launcher gives the script that starts each step's own.
func Launcher() File { return File{Key: launcherFile, Name: launcherFile, Text: launcherText()} }

// assemble gives one of the launcher's files with those that it sources in place. It leaves out
// comments, empty lines and indentation, which every pod would carry and every shell would read.
func assemble(name string) string {
	source, err := launcherSources.ReadFile("launcher/" + name)
	if err != nil {
		panic(err) // the files are part of the program
	}
	var text strings.Builder
	for line := range strings.Lines(string(source)) {
		line = strings.TrimSpace(line)
		sourced, sources := strings.CutPrefix(line, ". ./")
		switch {
		case sources:
			text.WriteString(assemble(sourced))
		case line != "" && !strings.HasPrefix(line, "#"):
			text.WriteString(line + "\n")
		}
	}
	return text.String()
}
