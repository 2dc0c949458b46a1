//go:build e2e

package e2e

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// checkout is a repository of acme/app with the pipeline in its one commit, in which commands have then run.
func checkout(t *testing.T, body, commands string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, ".drone.yml"), []byte(harness.Pipeline("clone: {}\n"+body)), 0o600); err != nil {
		t.Fatal(err)
	}
	shellIn(t, dir, `commit() { git add -A; git -c user.name=Test -c user.email=test@example.test commit -q -m work; }
		git init -q -b topic; git remote add origin https://me:remote-password@git.example.test/acme/app.git; commit; `+commands)
	return dir
}

func shellIn(t *testing.T, dir, commands string) string {
	t.Helper()
	cmd := exec.Command("/bin/sh", "-ec", commands)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH")}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", commands, err, output)
	}
	return strings.TrimSpace(string(output))
}

func exits(t *testing.T, run *harness.Process, want int) {
	t.Helper()
	if code := run.Wait(); code != want {
		t.Fatalf("exec exited with %d, want %d", code, want)
	}
}

func TestAFormatCheckThatPassesOnNoFilesFailsOnTheWorkingTree(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	dir := checkout(t, `steps: [{name: format, image: golang, commands: ['gofmt -l . | tee /tmp/bad', 'test ! -s /tmp/bad']}]`,
		`echo 'package app' >app.go; commit; echo 'var  x  = 1' >>app.go`)

	empty, local := h.Start("exec", filepath.Join(dir, ".drone.yml")), h.Start("exec", "--local", dir)

	exits(t, empty, 0)
	h.Contains(empty.Output(), "warning: the workspace is empty", "--local")
	exits(t, local, 1)
	h.HasLines(local.Stdout(), "[format] app.go")
	h.Lacks(local.Output(), "warning:")
	hasRow(t, local.Output(), "format", "fail")
}

func TestLocalGivesRestrictedStepsWhatACloneWouldAndTeachesOnlyIfAsked(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Kubectl("label", "namespace", h.Namespace, "pod-security.kubernetes.io/enforce=restricted")
	h.Setenv("DRONE_POD_SECURITY", "restricted")
	long := strings.Repeat("long/", 30) + "name"
	dir := checkout(t, `steps:
- name: look
  image: drone/git
  depends_on: [clone]
  commands:
  - echo $DRONE_REPO $DRONE_COMMIT_REF $DRONE_COMMIT_SHA $DRONE_REMOTE_URL
  - ./run.sh
  - cat edited untracked `+long+` "$(printf 'odd \377\n-')" inner/f
  - test ! -e deleted -a ! -e ignored
  - echo $(readlink absolute; readlink up)
  - git describe --tags --dirty
  - git diff --exit-code
  - git -C inner ls-files
  - grep url .git/config
  - touch edited long/new
- {name: plugin, image: lab/plugin, working_dir: long/long, depends_on: [clone]}
- {name: deploy, image: alpine, commands: [exit 1], when: {branch: topic}}
`, `umask 077; echo old >edited; touch deleted; printf '#!/bin/sh\necho ran\n' >run.sh; chmod u+x run.sh; echo ignored >.gitignore; commit; git tag v1
		git config core.autocrlf true; rm run.sh; git checkout -q run.sh
		echo edited >edited; rm deleted; touch ignored; echo untracked >untracked; ln -s /etc/passwd absolute; ln -s ../up up
		mkdir -p `+filepath.Dir(long)+`; echo long >`+long+`; echo odd >"$(printf 'odd \377\n-')"
		git init -q inner; cd inner; echo inner >f; commit`)

	run := h.Start("exec", "--local", dir)

	exits(t, run, 0)
	const url = "https://git.example.test/acme/app.git"
	h.HasLines(run.Stdout(), "[look] acme/app refs/heads/topic "+shellIn(t, dir, "git rev-parse HEAD")+" "+url,
		"[look] ran", "[look] edited", "[look] untracked", "[look] long", "[look] odd", "[look] inner",
		"[look] /etc/passwd ../up", "[look] v1-dirty", "[look] f", "[look] \turl = \""+url+"\"")
	h.Contains(run.Output(), `not in this build: "deploy"; ask with --commit-target topic`)
	h.Lacks(run.Output(), "remote-password")
	histories := func() string { return h.Kubectl("get", "configmaps", "-n", h.Namespace, "-o", "yaml") }
	h.Lacks(histories(), "acme/app")

	exits(t, h.Start("exec", "--local", dir, "--teach", "--include", "plugin"), 0)
	h.Contains(histories(), "acme/app")
}

const largeTree = "head -c 24000000 /dev/urandom >large"

func TestALargeTreeArrivesWholeAndShowsItsProgress(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Setenv("DRONE_RUNNER_MAX_PROCS", "1") // so the clone step starts as the placeholder
	dir := checkout(t, "steps: [{name: sum, image: lab/nonroot, commands: [md5sum large]}]", largeTree)

	run := h.Start("exec", "--local", dir)

	exits(t, run, 0)
	h.Contains(run.Stdout(), "sending 2 files of "+dir+" (1 untracked)", "sent 4MiB of", "sent 20MiB of")
	h.HasLines(run.Stdout(), "[sum] "+shellIn(t, dir, "md5sum large"))
}

// midUpload runs exec --local through a proxy, which calls then once it has passed on a megabyte of the tree.
func midUpload(t *testing.T, h *harness.Harness, then func() error) *harness.Process {
	t.Helper()
	api := h.APIProxy(harness.FullRole())
	api.On("attach pods", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Get("container") == "clone" {
			w = meteredUpgrade{w, then}
		}
		next.ServeHTTP(w, r)
	})
	dir := checkout(t, "steps: [{name: after, image: alpine, commands: [echo saw a part], when: {status: [success, failure]}}]", largeTree)
	return h.Start("exec", "--local", dir, "--kubeconfig", api.Kubeconfig)
}

type meteredUpgrade struct {
	http.ResponseWriter
	then func() error
}

func (m meteredUpgrade) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(m.ResponseWriter).Hijack()
	return &meteredConn{Conn: conn, then: m.then}, buffers, err
}

type meteredConn struct {
	net.Conn
	read int
	then func() error
}

func (c *meteredConn) Read(p []byte) (int, error) {
	if c.read > 1<<20 {
		return 0, c.then()
	}
	n, err := c.Conn.Read(p)
	c.read += n
	return n, err
}

func TestAnUploadThatIsCutFailsTheStageBeforeAnyStep(t *testing.T) {
	t.Parallel()
	h := harness.New(t)

	run := midUpload(t, h, func() error { return io.ErrUnexpectedEOF })

	exits(t, run, 1)
	h.Contains(run.Stdout(), "the working tree did not reach the workspace whole")
	hasRow(t, run.Output(), "after", "skipped")
	h.Lacks(run.Output(), "saw a part")
	t.Log(run.Output())
}

func TestCtrlCInMidUploadLeavesNoPod(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	stalled, over := make(chan struct{}), make(chan struct{})
	defer close(over)
	run := midUpload(t, h, sync.OnceValue(func() error {
		close(stalled)
		<-over
		return io.ErrUnexpectedEOF
	}))
	h.Until("the upload to stall", func() bool {
		select {
		case <-stalled:
			return true
		default:
			return !run.Running()
		}
	})

	run.Signal(os.Interrupt)

	exits(t, run, 1)
	hasRow(t, run.Output(), "clone", "(killed|cancelled)")
	h.Lacks(run.Output(), "saw a part")
	h.WaitClean()
}

func TestLocalNamesThePermissionThatItLacksAndMakesNoPod(t *testing.T) {
	t.Parallel()
	h := harness.New(t)

	run := h.Start("exec", "--local", checkout(t, passingStep, ""), "--kubeconfig", h.Kubeconfig(harness.OldRole()))

	exits(t, run, 1)
	if said := run.Output(); strings.Count(said, "\n") != 1 || !strings.Contains(said, "pods/attach in the namespace "+h.Namespace) || len(h.Pods()) > 0 {
		t.Errorf("exec made %d pods, and said:\n%s", len(h.Pods()), said)
	}
}
