package worktree

import (
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{
		"GIT_CONFIG_GLOBAL": os.DevNull, "GIT_CONFIG_NOSYSTEM": "1", "XDG_CONFIG_HOME": os.DevNull,
		"GIT_AUTHOR_NAME": "Author", "GIT_AUTHOR_EMAIL": "author@example.test", "GIT_COMMITTER_NAME": "Committer", "GIT_COMMITTER_EMAIL": "committer@example.test",
	} {
		_ = os.Setenv(name, value)
	}
	for _, name := range locators {
		_ = os.Unsetenv(name)
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(Checkout{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func mentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q lacks %q", text, word)
		}
	}
}

// sh runs commands in dir, and gives their output.
func sh(t *testing.T, dir, commands string) string {
	t.Helper()
	cmd := exec.Command("/bin/sh", "-ec", commands)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", commands, err, output)
	}
	return strings.TrimSpace(string(output))
}

// project is a repository on the branch main, in which commands have run. They may call commit.
func project(t *testing.T, commands string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "project")
	must(t, os.Mkdir(dir, 0o700))
	sh(t, dir, `commit() { git add -A; git commit -q --allow-empty -m "${1:-work}"; }; git init -q -b main; `+commands)
	return dir
}

func open(t *testing.T, dir string) *Checkout {
	t.Helper()
	c, err := Open(t.Context(), dir)
	must(t, err)
	return c
}

func pack(t *testing.T, dir string, depth int) *Snapshot {
	t.Helper()
	s, err := open(t, dir).Pack(t.Context(), depth, func(string) {})
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

// receive runs the clone step's command.
func receive(t *testing.T, archive io.Reader) (workspace, output string, err error) {
	t.Helper()
	command := script.ReceiveTree()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stdin = t.TempDir(), archive
	printed, err := cmd.CombinedOutput()
	return cmd.Dir, string(printed), err
}

func unpack(t *testing.T, s *Snapshot) (workspace string) {
	t.Helper()
	workspace, output, err := receive(t, io.NewSectionReader(s.Archive, 0, s.Archive.Size()))
	if err != nil || output != "" {
		t.Fatalf("unpacking: %v\n%s", err, output)
	}
	return workspace
}

// contents gives each file's text, and each link's target after an arrow. It leaves out .git.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	must(t, filepath.WalkDir(dir, func(file string, d fs.DirEntry, err error) error {
		name := strings.TrimPrefix(file, dir+"/")
		switch {
		case err != nil:
		case d.Name() == ".git":
			return fs.SkipDir
		case d.Type() == fs.ModeSymlink:
			found[name], err = os.Readlink(file)
			found[name] = "-> " + found[name]
		case !d.IsDir():
			var text []byte
			text, err = os.ReadFile(file)
			found[name] = strings.TrimSuffix(string(text), "\n")
		}
		return err
	}))
	return found
}
