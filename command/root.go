// Package command is the command line: flags in, wiring, output. It has one
// file for each subcommand, and is the only package that reads the arguments
// or writes to the terminal.
package command

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/alecthomas/kingpin/v2"
)

const program = "drone-runner-kube"

// version is set with -ldflags in a release.
var version string

const about = `Runs Drone pipelines as Kubernetes pods, each step with the CPU, memory and disk that it asks for.

All commands read the same DRONE_* variables, which docs/configuration.md lists. Flags override them. "help COMMAND" shows a command's flags.`

const (
	exitFailure = 1
	exitUsage   = 2
)

// errReported fails a command that has already said why.
var errReported = errors.New("the command failed")

// Main runs the command that the process's arguments name, and returns its exit code.
func Main() int {
	return run(os.Args[1:], streams{in: os.Stdin, out: os.Stdout, err: os.Stderr})
}

func newApp(s streams) *kingpin.Application {
	app := kingpin.New(program, about).UsageWriter(s.out).ErrorWriter(s.err)
	app.Version(currentVersion())
	app.HelpFlag.Short('h')
	registerDaemon(app, s)
	registerExec(app, s)
	registerShell(app, s)
	registerCompile(app, s)
	registerExplain(app, s)
	registerLint(app, s)
	registerPrune(app, s)
	registerDoctor(app, s)
	registerHistory(app, s)
	registerReport(app, s)
	registerStages(app, s)
	registerCache(app, s)
	return app
}

func run(args []string, s streams) int {
	app, parsed := newApp(s), false
	// The application's action runs after the arguments are parsed, and before the command's.
	app.Action(func(*kingpin.ParseContext) error {
		parsed = true
		return nil
	})
	_, err := app.Parse(args)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return exitFailure
	case parsed:
		s.report("error", err.Error())
		return exitFailure
	default:
		s.report("error", fmt.Sprintf("%v (see %s --help)", err, program))
		return exitUsage
	}
}

func currentVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
