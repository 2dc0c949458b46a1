package script

import (
	"bufio"
	"bytes"
	"flag"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// box runs the launcher with its fixed paths moved into a temporary folder.
type box struct {
	t     *testing.T
	root  string
	shell string
	step  Step
	// deaf makes the launcher ignore SIGURG for good.
	deaf    bool
	process *exec.Cmd
	stdin   io.WriteCloser
	stdout  *bufio.Reader
	// These are what end has read. reported is the last report.
	reported usage.Sample
	tries    []Try
	errors   []string
	begun    bool
	// under is a command that runs the launcher, and edits are pairs of old and new text in it.
	under, edits []string
}

// These tests mostly wait for a shell that sleeps, so more run at once than there are cores, unless -parallel says otherwise.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", strconv.Itoa(3*runtime.GOMAXPROCS(0))); err != nil {
		panic(err)
	}
	m.Run()
}

// inEachShell runs test under each shell that images have as /bin/sh. BusyBox exists only for Linux.
func inEachShell(t *testing.T, test func(*testing.T, *box)) {
	t.Parallel()
	shells := []string{"dash", "bash"}
	if runtime.GOOS == "linux" {
		shells = append(shells, "busybox")
	}
	for _, name := range shells {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program, err := exec.LookPath(name)
			if err != nil {
				t.Fatalf("%v. Install %s, or run scripts/test unit, which does", err, name)
			}
			b := &box{t: t, root: t.TempDir()}
			b.shell = filepath.Join(b.root, "sh")
			b.must(os.Symlink(program, b.shell))
			b.put("run/drone/gate", "")
			b.put("dev/shm/.keep", "")
			b.put("work/.keep", "")
			test(t, b)
		})
	}
}

func (b *box) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *box) put(name, text string) {
	path := filepath.Join(b.root, name)
	b.must(os.MkdirAll(filepath.Dir(path), 0o750))
	b.must(os.WriteFile(path+".new", []byte(text), 0o600))
	b.must(os.Rename(path+".new", path))
}

func (b *box) start(step Step, environment ...string) {
	step.Container, step.Number, step.Token = "build", 12, Token(b.root, "build")
	step.Workspace = filepath.Join(b.root, "work")
	b.step = step
	moves := []string{"/bin/sh", b.shell}
	for _, path := range []string{"/run/drone", "/dev/shm", "/dev/termination-log", "/sys/fs/cgroup", "/proc/self/cgroup"} {
		moves = append(moves, path, b.root+path)
	}
	for i := 0; i < len(b.edits); i += 2 {
		if !strings.Contains(Launcher().Text, b.edits[i]) {
			b.t.Fatalf("the launcher has no %q to replace", b.edits[i])
		}
	}
	moved := strings.NewReplacer(append(moves, b.edits...)...)
	b.put(Dir+"/"+Launcher().Name, moved.Replace(Launcher().Text))
	b.put(Dir+"/"+step.File().Name, strings.ReplaceAll(step.File().Text, ShellDir, b.root+ShellDir))

	command := step.Command()
	command = slices.Concat(b.under, []string{b.shell, b.root + command[1]}, command[2:])
	b.process = exec.CommandContext(b.t.Context(), command[0], command[1:]...)
	if b.deaf {
		b.process.Args = append([]string{b.shell, "-c", `trap '' URG; exec "$@"`, "sh"}, b.process.Args...)
	}
	b.process.Dir = filepath.Join(b.root, "work")
	b.process.Env = append([]string{"PATH=/usr/bin:/bin", "HOME=" + b.root}, environment...)
	b.process.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	b.process.Cancel = func() error { return syscall.Kill(-b.process.Process.Pid, syscall.SIGKILL) }
	var err error
	b.stdin, err = b.process.StdinPipe()
	b.must(err)
	read, write, err := os.Pipe()
	b.must(err)
	b.t.Cleanup(func() { _ = read.Close() })
	b.process.Stdout, b.stdout = write, bufio.NewReader(read)
	b.must(b.process.Start())
	b.must(write.Close())
}

func (b *box) say(text string) {
	_, err := io.WriteString(b.stdin, text)
	b.must(err)
}

// awaitGate writes more than a pipe holds, so the launcher has found the file empty when it returns.
func (b *box) awaitGate() { b.say(strings.Repeat("x", 70_000) + "\n") }

func (b *box) openGate() {
	b.say(StartSignal{Open: []int{12}, Status: plan.Status{Build: "success", Stage: "success"}}.String() + "\n")
}

func (b *box) awaitLine(want string) {
	for {
		line, err := b.stdout.ReadString('\n')
		b.must(err)
		if line == want+"\n" {
			return
		}
	}
}

// awaitReported reads the launcher's lines until one satisfies done. end does not get them.
func (b *box) awaitReported(done func(kind, fields) bool) {
	for {
		line, err := b.stdout.ReadString('\n')
		b.must(err)
		_, reported, isOurs := strings.Cut(strings.TrimSuffix(line, "\n"), string(markOf(b.step.Token)))
		if isOurs && done(parseLine(reported)) {
			return
		}
	}
}

// end waits for the launcher, and then kills what it left, as the end of a container does.
func (b *box) end() (output string, closing *Closing, exitCode int) {
	var text bytes.Buffer
	copied := make(chan error)
	go func() {
		_, err := io.Copy(NewScanner(&text, b.step.Token, b.step.Retries+1, Handlers{
			Begun:  func(bool) { b.begun = true },
			Used:   func(s usage.Sample) { b.reported = s },
			Tried:  func(try Try) { b.tries = append(b.tries, try) },
			Closed: func(c Closing) { closing = &c },
			Error:  func(text string) { b.errors = append(b.errors, text) },
		}), b.stdout)
		copied <- err
	}()
	_ = b.process.Wait()
	_ = b.process.Cancel()
	b.must(<-copied)
	return text.String(), closing, b.process.ProcessState.ExitCode()
}

func (b *box) expect(wantOutput string, wantCode int) {
	b.t.Helper()
	output, closing, code := b.end()
	if diff := cmp.Diff(wantOutput, output); diff != "" {
		b.t.Errorf("output (-want +got):\n%s", diff)
	}
	if closing == nil || closing.ExitCode != wantCode || code != wantCode {
		b.t.Errorf("closing line %+v and exit code %d, want %d in both", closing, code, wantCode)
	}
}
