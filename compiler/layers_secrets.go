package compiler

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/drone/runner-go/environ"
)

// This file finds the secrets that could stay in a daemon's layers. A registry's password and a build
// secret never reach Docker's data. A build argument does, wherever a Dockerfile writes it to a file.

// secretInLayers names the first of a step's variables with such a secret, or is "".
func (d *draft) secretInLayers(s *step) string {
	candidates := d.buildArgVariables(s)
	if s.hasCommands() {
		candidates = scriptVariables(s)
	}
	for _, name := range candidates {
		if d.isSecret(s, name) {
			return name
		}
	}
	return ""
}

func (d *draft) isSecret(s *step, name string) bool {
	if value, isOwn := s.variables[name]; isOwn {
		return d.Secrets[value.Secret].Value != ""
	}
	if credential := environ.Netrc(d.Netrc)[name]; credential != "" {
		return d.rules.SharesCredentials() && d.isHidden(name, credential)
	}
	return d.shared[name] != "" && d.isHidden(name, d.shared[name])
}

// buildArgVariables lists the variables whose values a plugin passes as build arguments.
func (d *draft) buildArgVariables(s *step) (names []string) {
	for _, setting := range []string{"PLUGIN_BUILD_ARGS", "PLUGIN_BUILD_ARGS_NEW", "PLUGIN_BUILD_ARGS_FROM_ENV"} {
		names = append(names, setting)
		// An entry with no value takes that of a variable. One with a value names none.
		for entry := range strings.FieldsFuncSeq(d.valueOf(s, setting), func(r rune) bool { return r == ',' || r == ';' }) {
			names = append(names, strings.TrimSpace(entry), strings.ToUpper(strings.TrimSpace(entry)))
		}
	}
	return names
}

var (
	safeUse      = regexp.MustCompile(`\blogin\b|--secret\b`)
	buildArg     = regexp.MustCompile(`--build-arg[=\s]+(?:"[^"]*"|'[^']*'|\S)+`)
	variableName = regexp.MustCompile(`\w+`)
)

// scriptVariables lists the variables that a script may pass to a daemon. A Makefile or a Compose file can read
// any, so those are all of the step's own and all that it names, but for those that it only logs in with or mounts.
func scriptVariables(s *step) []string {
	text := strings.ReplaceAll(strings.Join(s.commands(), "\n"), "\\\n", " ")
	safe := map[string]bool{}
	for line := range strings.Lines(text) {
		for _, name := range onlyIf(safeUse.MatchString(line), variableName.FindAllString(line, -1)) {
			safe[name] = true
		}
	}
	for _, name := range variableName.FindAllString(strings.Join(buildArg.FindAllString(text, -1), " "), -1) {
		safe[name] = false
	}
	names := distinct(slices.AppendSeq(variableName.FindAllString(text, -1), maps.Keys(s.variables)))
	return slices.DeleteFunc(names, func(name string) bool { return safe[name] })
}
