package worktree

import (
	"os"
	"path/filepath"
	"testing"
)

// Git itself is the judge: the workspace must equal a clone of a commit of the whole working tree.
func TestWhatGitConvertsOnCheckoutArrivesAsInAClone(t *testing.T) {
	t.Parallel()
	const (
		files = `printf '#!/bin/sh\necho tested\n' >test.sh; chmod +x test.sh; printf 'a\nb\n' >edited; printf 'a\nb\n' >run.bat; printf 'a\r\nb\r\n' >committed-crlf
			printf 'a\r\n\0' >binary; printf 'a\r\n' >raw.dat; printf 'one line' >short; mkdir d; printf 'a\n' >d/f; ln -s d/f link; commit; `
		again = `; commit; git ls-files -z | xargs -0 rm; git checkout -q .; printf 'c\n' >>edited; printf 'new\r\n' >untracked; printf 'new\n' >untracked.bat`
	)
	for name, settings := range map[string]string{
		"nothing":                "true",
		"core.autocrlf":          "git config core.autocrlf true; echo '*.dat -text' >.gitattributes",
		"core.autocrlf input":    "git config core.autocrlf input",
		"core.eol":               "git config core.eol crlf; echo '* text=auto' >.gitattributes",
		"the repository's eol":   `git config core.autocrlf yes; printf '*.bat eol=crlf\n*.sh text eol=lf\n' >.gitattributes`,
		"the user's eol":         "echo '* text=auto eol=crlf' >.git/info/attributes",
		"the user's global eol":  "echo '* text=auto eol=crlf' >../attributes; git config core.attributesFile $PWD/../attributes",
		"no links, and no modes": "git config core.symlinks false; git config core.fileMode false",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := project(t, "git config core.safecrlf false; "+files+settings+again)
			workspace := unpack(t, pack(t, dir, 0))
			status := sh(t, dir, "git add -A; git status --short")
			sh(t, dir, "git commit -q -m all; git clone -q . ../clone")

			equal(t, "files", contents(t, workspace), contents(t, filepath.Join(dir, "../clone")))
			equal(t, "status", sh(t, workspace, "git status --short"), status)
			equal(t, "the script", sh(t, workspace, "./test.sh"), "tested")
		})
	}
}

func TestLineEndsFollowEachSubmoduleAndTheAttributesAboveASubdirectory(t *testing.T) {
	t.Parallel()
	dir := project(t, `git config core.autocrlf true; echo '*.bat eol=crlf' >.gitattributes; mkdir -p app/inner; printf 'a\r\n' >app/f; printf 'a\n' >app/run.bat; commit
		cd app/inner; git init -q; printf 'a\r\n' >f; commit`)
	workspace := unpack(t, pack(t, filepath.Join(dir, "app"), 0))
	for name, want := range map[string]string{"f": "a\n", "run.bat": "a\r\n", "inner/f": "a\r\n"} {
		text, err := os.ReadFile(filepath.Join(workspace, name))
		must(t, err)
		equal(t, name, string(text), want)
	}
}
