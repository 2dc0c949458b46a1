// Package worktree reads a developer's checkout for the commands: what Git knows of it,
// and for exec --local its files as an archive. It runs git, and writes only to the temporary directory.
package worktree

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
)

// Checkout is a directory, and what Git knows of it. Any field but Dir may be empty.
type Checkout struct {
	// Dir is absolute.
	Dir string
	// Tag is one that names Commit, and DefaultBranch that of Remote.
	Commit, Branch, Tag, DefaultBranch string
	Message, AuthorName, AuthorEmail   string
	Remote                             Remote

	place place
}

// place is where a directory stands in a repository.
type place int

const (
	outside place = iota
	top
	below
)

// Open takes any directory, also one that is in no repository.
func Open(ctx context.Context, dir string) (*Checkout, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	c := &Checkout{Dir: dir}
	c.place, err = c.locate(ctx)
	if err != nil || c.place == outside {
		return c, err
	}
	g := c.git()
	c.Branch = strings.TrimPrefix(g.ask(ctx, "symbolic-ref", "--quiet", "HEAD"), "refs/heads/")
	if remote := c.remoteName(ctx); remote != "" {
		refs := "refs/remotes/" + remote + "/"
		c.Remote = parseRemote(g.ask(ctx, "remote", "get-url", "--", remote))
		c.DefaultBranch = strings.TrimPrefix(g.ask(ctx, "symbolic-ref", "--quiet", refs+"HEAD"), refs)
	}
	c.Commit = g.ask(ctx, "rev-parse", "--quiet", "--verify", "HEAD")
	if c.Commit == "" {
		return c, ctx.Err()
	}
	c.Tag = firstLine(g.ask(ctx, "for-each-ref", "--points-at", c.Commit, "--sort=-creatordate", "--format=%(refname:strip=2)", "refs/tags"))
	commit, _, err := g.run(ctx, "log", "-1", "--no-show-signature", "--encoding=UTF-8", "--format=%an%n%ae%n%B", c.Commit, "--")
	c.AuthorName, commit, _ = strings.Cut(commit, "\n")
	c.AuthorEmail, commit, _ = strings.Cut(commit, "\n")
	c.Message = strings.TrimSpace(commit)
	return c, err
}

func (c *Checkout) git() git { return git{dir: c.Dir} }

func (c *Checkout) locate(ctx context.Context) (place, error) {
	// Unlike --show-prefix, --show-toplevel fails in a bare repository.
	answer, _, err := c.git().run(ctx, "rev-parse", "--show-prefix", "--show-toplevel")
	switch {
	case err != nil && strings.Contains(err.Error(), "not a git repository (or any"):
		return outside, nil
	case err != nil:
		return outside, err
	case strings.HasPrefix(answer, "\n"):
		return top, nil
	case c.git().ask(ctx, "check-ignore", "--", ".") != "": // as under a home directory that is a repository
		return outside, nil
	}
	return below, nil
}

func (c *Checkout) remoteName(ctx context.Context) string {
	names := strings.Fields(c.git().ask(ctx, "remote"))
	if len(names) == 0 {
		return ""
	}
	if slices.Contains(names, "origin") {
		return "origin"
	}
	upstream := c.git().ask(ctx, "config", "--get", "branch."+c.Branch+".remote")
	return names[max(0, slices.Index(names, upstream))]
}
