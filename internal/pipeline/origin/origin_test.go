package origin

import (
	"testing"

	"github.com/drone/drone-go/drone"
)

func TestOnlyAPullRequestThatProvesItsSourceIsNoFork(t *testing.T) {
	for name, c := range map[string]struct {
		event, ref, fork, branch string
		want                     bool
	}{
		"a push":                             {"push", "refs/heads/main", "", "main", false},
		"a push's promotion":                 {"promote", "refs/heads/main", "", "main", false},
		"its own pull request":               {"pull_request", "refs/pull/1/head", "acme/app", "topic", false},
		"its own, with Bitbucket's key":      {"pull_request", "refs/pull-requests/1/from", "ACME/app", "topic", false},
		"the promotion of its own":           {"promote", "refs/pull/1/head", "acme/app", "topic", false},
		"a fork":                             {"pull_request", "refs/pull/1/head", "visitor/app", "topic", true},
		"a fork of the same owner":           {"pull_request", "refs/pull/1/head", "acme/app-2", "topic", true},
		"a personal fork on Bitbucket":       {"pull_request", "refs/pull-requests/1/from", "~ACME/app", "topic", true},
		"a deleted fork":                     {"pull_request", "refs/pull/1/head", "", "topic", true},
		"a deleted fork's rollback":          {"rollback", "refs/pull/1/head", "", "topic", true},
		"a fork's promotion":                 {"promote", "refs/heads/main", "visitor/app", "topic", true},
		"GitLab's display names":             {"pull_request", "refs/merge-requests/1/head", "Acme Inc/The App", "topic", true},
		"display names that mimic the slug":  {"pull_request", "refs/merge-requests/1/head", "acme/app", "topic", true},
		"a reader's push to Gitea with AGit": {"pull_request", "refs/pull/1/head", "acme/app", "refs/pull/1/head", true},
	} {
		build := &drone.Build{Event: c.event, Ref: c.ref, Fork: c.fork, Source: c.branch}
		if got := IsFork(&drone.Repo{Slug: "acme/app"}, build); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAPromotedPullRequestIsStillOne(t *testing.T) {
	for _, c := range []struct {
		event, ref string
		want       bool
	}{
		{"push", "refs/heads/main", false}, {"tag", "refs/tags/v1", false}, {"cron", "refs/heads/main", false}, {"promote", "refs/heads/main", false},
		{"pull_request", "refs/heads/topic", true}, {"promote", "refs/pull/1/head", true}, {"rollback", "refs/merge-requests/1/head", true},
		{"promote", "refs/pull-requests/1/from", true}, {"promote", "refs/pull-request/1/from", true},
	} {
		if got := IsPullRequest(&drone.Build{Event: c.event, Ref: c.ref}); got != c.want {
			t.Errorf("%s of %s: %v", c.event, c.ref, got)
		}
	}
}
