package pipeline

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

var notInHostName = regexp.MustCompile(`[^a-z0-9]+`)

// noteHostName warns of a name that Kubernetes refuses as a host alias.
func noteHostName(step node, name string) {
	lower := strings.ToLower(name)
	if name == "" || len(validation.IsDNS1123Subdomain(lower)) == 0 {
		return
	}
	cure := "name it with only letters, digits and -"
	if valid := strings.Trim(notInHostName.ReplaceAllString(lower, "-"), "-"); valid != "" {
		cure = "name it " + yamldoc.Quote(valid)
	}
	step.Get("name").Notef("Kubernetes does not take it as a host name, so it will not resolve; connect to localhost, or %s", cure)
}

// noteUnusedProgram warns where a step runs something other than its keys suggest.
func (s *Step) noteUnusedProgram(step node) {
	switch {
	case len(s.Entrypoint) > 0 && len(s.Commands) > 0:
		step.Get("commands").Notef("has no effect, because entrypoint and command run in its place; keep one or the other")
	case len(s.Command) > 0 && len(s.Commands) > 0:
		step.Get("command").Notef("has no effect, because commands run in its place; keep one or the other")
	}
	if s.Shell != "" && !slices.Contains([]string{"sh", "powershell"}, path.Base(s.Shell)) {
		step.Get("shell").Notef("has no effect, and the commands run in /bin/sh; call the other shell from a command")
	}
}

func (s *Step) noteSplitArguments(step node) {
	if len(s.Entrypoint) == 0 {
		return
	}
	// The first entry may well be meant as a line of shell.
	for _, entry := range slices.Concat(items(step.Get("entrypoint")), items(step.Get("command")))[1:] {
		if entry.IsScalar() && splitsInShell(entry.Text()) {
			entry.Notef("does not stay one argument, because entrypoint and command are joined with spaces into one line of shell; " +
				"put a second pair of quotes inside the entry, or use commands")
			return
		}
	}
}

var quotedInShell = regexp.MustCompile(`(?s)\\.|'[^']*'|"(?:\\.|[^"\\])*"`)

// splitsInShell is false of an entry that is only an operator, such as &&, which must be meant for the shell.
// A quote that is not closed, and a # at the start, swallow the entries that follow.
func splitsInShell(entry string) bool {
	const operators = ";&|<>"
	bare := quotedInShell.ReplaceAllString(entry, "q")
	return entry == "" || entry[0] == '#' || strings.Trim(bare, operators+"12") != "" && strings.ContainsAny(bare, operators+" \t\n'\"")
}
