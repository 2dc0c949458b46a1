package worktree

import (
	"path/filepath"
	"testing"
)

func TestEveryUsualFormOfARemoteGivesTheSlugAndNoCredentials(t *testing.T) {
	usual := Remote{Owner: "acme", Name: "app", HTTP: "https://git.test/acme/app.git", SSH: "git@git.test:acme/app.git", Link: "https://git.test/acme/app"}
	for _, text := range []string{
		"https://git.test/acme/app.git", "https://git.test/acme/app", "https://git.test/acme/app/", "https://git.test/acme/app.git/",
		"https://user:secret@git.test/acme/app.git", "https://secret@git.test/acme/app", "https://me@mail.test:secret@git.test/acme/app",
		"https://git.test/acme/app.git?token=secret#secret",
		"git@git.test:acme/app.git", "git.test:acme/app", "git@git.test:/acme/app.git", "user:secret@git.test:acme/app.git",
		"ssh://git@git.test/acme/app.git", "ssh://git:secret@git.test:2222/acme/app.git", "git+ssh://git@git.test/acme/app", "git://git.test/acme/app.git",
	} {
		equal(t, text, parseRemote(text), usual)
	}
	for text, want := range map[string][3]string{
		"http://git.test:3000/acme/app.git":     {"acme", "app", "http://git.test:3000/acme/app.git"},
		"https://git.test/scm/ACME/my.app.git":  {"ACME", "my.app", "https://git.test/scm/ACME/my.app.git"},
		"git@[::1]:acme/app.git":                {"acme", "app", "https://[::1]/acme/app.git"},
		"git@git.test:app.git":                  {"", "app", "https://git.test/app.git"},
		"https://user:12/secret@git.test/a/b":   {},
		"https://user:se/cret@git.test/a/b.git": {},
		"/srv/git/acme/app.git":                 {},
		"../app":                                {},
		"file:///srv/acme/app.git":              {},
		`C:\src\acme\app`:                       {},
		"":                                      {},
	} {
		got := parseRemote(text)
		equal(t, text, [3]string{got.Owner, got.Name, got.HTTP}, want)
	}
}

func TestOpenTellsWhatGitKnows(t *testing.T) {
	t.Parallel()
	dir := project(t, `mkdir sub; touch sub/f; commit 'Add it

With a body.'; git tag -a -m release v1; git checkout -q -b feature/x
		git remote add backup git@git.test:backup/app; git remote add origin git@git.test:acme/app
		git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main`)
	want := Checkout{
		Dir: dir, Commit: sh(t, dir, "git rev-parse HEAD"), Branch: "feature/x", Tag: "v1", DefaultBranch: "main",
		Message: "Add it\n\nWith a body.", AuthorName: "Author", AuthorEmail: "author@example.test", Remote: parseRemote("git.test:acme/app"),
	}
	equal(t, "at the top", *open(t, dir), want)
	want.Dir = filepath.Join(dir, "sub")
	equal(t, "in a subdirectory", *open(t, want.Dir), want)

	sh(t, dir, "git remote rename origin work; git config branch.feature/x.remote work")
	equal(t, "the owner, with no origin", open(t, dir).Remote.Owner, "acme")
	sh(t, dir, "git checkout -q --detach")
	equal(t, "a detached head's branch", open(t, dir).Branch, "")
}

func TestOpenRefusesABareRepositoryAndSaysWhenGitIsMissing(t *testing.T) {
	dir := t.TempDir()
	sh(t, dir, "git init -q --bare")
	if _, err := Open(t.Context(), dir); err == nil {
		t.Error("a bare repository was taken for a working tree")
	}
	t.Setenv("PATH", dir)
	_, err := Open(t.Context(), dir)
	if err == nil {
		t.Fatal("no error without git")
	}
	mentions(t, err.Error(), "git is not on the PATH")
}
