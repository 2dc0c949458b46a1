package script

import (
	"embed"
	"path"
	"strings"
	"sync"
)

// A container's name cannot begin with an underscore, so no step's file has this name.
const launcherFile = "_launch.sh"

// launcherSources are the launcher's files, which begin at main.sh, those that enter an open step, and those of a Docker daemon's shim.
//
//go:embed launcher/*.sh entrance/*.sh docker/*.sh
var launcherSources embed.FS

var launcherText = sync.OnceValue(func() string { return assemble("launcher/main.sh") })

// Launcher gives the script that starts each step's own.
func Launcher() File { return File{Key: launcherFile, Name: launcherFile, Text: launcherText()} }

// assemble gives one of the launcher's files with those that it sources in place. It leaves out
// comments, empty lines and indentation, which every pod would carry and every shell would read.
func assemble(name string) string {
	source, err := launcherSources.ReadFile(name)
	if err != nil {
		panic(err) // the files are part of the program
	}
	var text strings.Builder
	for line := range strings.Lines(string(source)) {
		line = strings.TrimSpace(line)
		switch {
		case strings.HasPrefix(line, ". ."):
			text.WriteString(assemble(path.Join(path.Dir(name), line[len(". "):])))
		case line != "" && !strings.HasPrefix(line, "#"):
			text.WriteString(line + "\n")
		}
	}
	return text.String()
}
