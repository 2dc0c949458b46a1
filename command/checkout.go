package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/worktree"
)

// This file has the facts that lint, explain, compile and exec take from Git.

// openCheckout returns the checkout that the build is of: the directory of --local, or else the one that holds
// the pipeline's file. Only --local needs Git. The build of a URL, which --repo-http names, has no checkout.
func (f *pipelineFlags) openCheckout(ctx context.Context, s streams) (*worktree.Checkout, error) {
	if f.local {
		checkout, err := worktree.Open(ctx, f.dir)
		return checkout, inFlag("local", err)
	}
	if f.facts.repo.HTTPURL != "" || !exists(f.fileName()) {
		return &worktree.Checkout{}, nil
	}
	checkout, err := worktree.Open(ctx, filepath.Dir(f.fileName()))
	if err == nil {
		return checkout, nil
	}
	if !errors.Is(err, worktree.ErrNoGit) {
		s.report("note", fmt.Sprintf("the repository, branch and commit come from flags alone, as %v", err))
	}
	return &worktree.Checkout{}, nil
}

// with fills in, from the checkout, the facts for which no flag was given.
func (f factFlags) with(c *worktree.Checkout) (factFlags, compiler.Implied) {
	// A tag is taken only for --build-event tag, which asks for it.
	asked := f
	asked.takeCommit(&worktree.Checkout{Tag: c.Tag})
	f.takeRepo(c)
	f.takeCommit(c)
	return f, compiler.Implied{Branch: f.build.Target != asked.build.Target, Ref: f.build.Ref != asked.build.Ref}
}

func (f *factFlags) takeRepo(c *worktree.Checkout) {
	repo := &f.repo
	if repo.Slug == "" {
		repo.Namespace, repo.Name = cmp.Or(repo.Namespace, c.Remote.Owner), cmp.Or(repo.Name, c.Remote.Name)
	}
	repo.HTTPURL, repo.SSHURL, repo.Link = cmp.Or(repo.HTTPURL, c.Remote.HTTP), cmp.Or(repo.SSHURL, c.Remote.SSH), cmp.Or(repo.Link, c.Remote.Link)
	repo.Branch = cmp.Or(repo.Branch, c.DefaultBranch)
}

// maxMessageLength is how many characters the Drone server keeps of a commit's message.
const maxMessageLength = 2000

// takeCommit describes the build that the event would make of the checkout. Its ref and its branches agree, whichever was given.
func (f *factFlags) takeCommit(c *worktree.Checkout) {
	build := &f.build
	build.After, build.Message = cmp.Or(build.After, c.Commit), cmp.Or(build.Message, fmt.Sprintf("%.*s", maxMessageLength, c.Message))
	build.AuthorName, build.AuthorEmail = cmp.Or(build.AuthorName, c.AuthorName), cmp.Or(build.AuthorEmail, c.AuthorEmail)
	branch := c.Branch
	if named, ok := strings.CutPrefix(build.Ref, "refs/heads/"); ok {
		branch = named
	}
	switch build.Event {
	case drone.EventTag:
		if build.Ref == "" && c.Tag != "" {
			build.Ref = "refs/tags/" + c.Tag
		}
	case drone.EventPullRequest:
		build.Source, build.Target = cmp.Or(build.Source, branch), cmp.Or(build.Target, f.repo.Branch)
	default:
		build.Target = cmp.Or(build.Target, branch)
		build.Source = cmp.Or(build.Source, build.Target)
		if build.Ref == "" && build.Target != "" {
			build.Ref = "refs/heads/" + build.Target
		}
	}
}
