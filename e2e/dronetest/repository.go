package dronetest

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const authorEmail = Owner + "@example.test"

// repository is a bare git repository with the branch main, and the refs of pull requests.
type repository struct {
	program, root, head string
}

func newRepository(root string) (*repository, error) {
	program, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}
	r := &repository{program: program, root: root}
	if err := os.MkdirAll(r.dir(), 0o700); err != nil {
		return nil, err
	}
	_, err = r.git("", "init", "--quiet", "--bare", "--template=", "--initial-branch=main")
	return r, err
}

func (r *repository) dir() string { return filepath.Join(r.root, Slug+".git") }

func (r *repository) git(input string, args ...string) (string, error) {
	var complaint strings.Builder
	cmd := exec.Command(r.program, args...)
	cmd.Env = []string{"GIT_DIR=" + r.dir(), "GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaint
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, &complaint)
	}
	return string(out), nil
}

// commit makes files the whole of main, and gives the commits before and after.
func (r *repository) commit(message string, files map[string]string) (before, after string, err error) {
	after, err = r.write("refs/heads/main", r.head, message, files)
	if err != nil {
		return "", "", err
	}
	before, r.head = cmp.Or(r.head, strings.Repeat("0", 40)), after
	return before, after, nil
}

// write points a ref at a new commit of the files, and gives that. The parent may be "".
func (r *repository) write(ref, parent, message string, files map[string]string) (string, error) {
	var script strings.Builder
	fmt.Fprintf(&script, "commit %s\nmark :1\ncommitter %s <%s> %d +0000\n", ref, Owner, authorEmail, time.Now().Unix())
	fmt.Fprintf(&script, "data %d\n%s\n", len(message), message)
	if parent != "" {
		fmt.Fprintf(&script, "from %s\ndeleteall\n", parent)
	}
	for path, text := range files {
		fmt.Fprintf(&script, "M 100644 inline %s\ndata %d\n%s\n", path, len(text), text)
	}
	out, err := r.git(script.String()+"\nget-mark :1\n", "fast-import", "--quiet", "--force")
	return strings.TrimSpace(out), err
}

func (r *repository) read(commit, path string) (string, error) {
	return r.git("", "cat-file", "blob", "--end-of-options", commit+":"+path)
}

// handler serves fetches, and no pushes.
func (r *repository) handler() http.Handler {
	return &cgi.Handler{
		Path: r.program,
		Args: []string{"http-backend"},
		Env:  []string{"GIT_PROJECT_ROOT=" + r.root, "GIT_HTTP_EXPORT_ALL=1"},
	}
}
