package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// locators name a repository whatever the directory. A hook such as pre-push has some of them set.
var locators = []string{
	"GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_PREFIX", "GIT_INDEX_FILE", "GIT_NAMESPACE",
	"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_SHALLOW_FILE", "GIT_GRAFT_FILE",
}

// ErrNoGit is the error of a machine that has no Git.
var ErrNoGit = errors.New("git is not on the PATH; install it, as it says which files are ignored")

// git runs the user's own Git, with the user's settings, in a directory.
type git struct {
	dir string
	env []string
	// input is its standard input.
	input string
}

// run returns what Git has printed, and what it has warned of.
func (g git) run(ctx context.Context, args ...string) (output, warnings string, err error) {
	var out, complaints strings.Builder
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = g.dir, strings.NewReader(g.input), &out, &complaints
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(locators, name) || strings.HasPrefix(name, "GIT_TRACE")
	})
	cmd.Env = slices.Concat(inherited, []string{"LC_ALL=C"}, g.env)
	err = cmd.Run()
	warnings = strings.TrimSpace(complaints.String())
	switch {
	case err == nil:
		return out.String(), warnings, nil
	case ctx.Err() != nil:
		return "", "", ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return "", "", ErrNoGit
	}
	return "", "", fmt.Errorf("git failed in %s: %s", g.dir, cmp.Or(warnings, err.Error()))
}

// ask is for a question that Git answers by failing where there is no such thing.
func (g git) ask(ctx context.Context, args ...string) string {
	output, _, _ := g.run(ctx, args...)
	return strings.TrimSpace(output)
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}
