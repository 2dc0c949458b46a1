package script

import (
	"bufio"
	"bytes"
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
	// reported is the last report that end has read.
	reported usage.Sample
	tries    []Try
	// under is a command that runs the launcher, and edits are pairs of old and new text in it.
	under, edits []string
}

// inEachShell runs test under every one of dash, busybox and bash that is installed.
func inEachShell(t *testing.T, test func(*testing.T, *box)) {
	t.Parallel()
	for _, name := range []string{"dash", "busybox", "bash"} {
		program, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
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
	for _, path := range []string{"/run/drone", "/dev/shm", "/sys/fs/cgroup", "/proc/self/cgroup"} {
		moves = append(moves, path, b.root+path)
	}
	moved := strings.NewReplacer(append(moves, b.edits...)...)
	b.put(Dir+"/"+Launcher().Name, moved.Replace(Launcher().Text))
	b.put(Dir+"/"+step.File().Name, step.File().Text)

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

// end waits for the launcher, and then kills what it left, as the end of a container does.
func (b *box) end() (output string, closing *Closing, exitCode int) {
	var text bytes.Buffer
	copied := make(chan error)
	go func() {
		scanner := NewScanner(&text, b.step.Token, func(s usage.Sample) { b.reported = s }, func(c Closing) { closing = &c })
		scanner.OnTry(b.step.Retries+1, func(try Try) { b.tries = append(b.tries, try) })
		_, err := io.Copy(SkipOpening(scanner, b.step.Token, func(bool) {}), b.stdout)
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

func TestCommandsAreEchoedAsTextAndTheFirstFailureEndsTheStep(t *testing.T) {
	inEachShell(t, func(_ *testing.T, b *box) {
		odd := ": 'a\\nb' \"%s $HOME\" `true` é"
		b.start(Step{Commands: []string{odd, "cat", "echo oops >&2", "printf end; exit 2", "echo unreachable"}})
		b.expect("+ "+odd+"\n+ cat\n+ echo oops >&2\noops\n+ printf end; exit 2\nend", 2)
	})
}

func TestTheClosingLineSurvivesExecTrapAndBackgroundProcesses(t *testing.T) {
	for command, code := range map[string]int{"exec false": 1, "trap 'exit 7' EXIT": 7, "sleep 600 &": 0, "kill -KILL $$": 137} {
		t.Run(strconv.Itoa(code), func(t *testing.T) {
			inEachShell(t, func(_ *testing.T, b *box) {
				b.start(Step{Measure: true, Commands: []string{command}})
				b.expect("+ "+command+"\n", code)
			})
		})
	}
}

func TestAStepCanBeInterrupted(t *testing.T) {
	inEachShell(t, func(_ *testing.T, b *box) {
		b.start(Step{Commands: []string{"trap 'exit 5' INT; kill -INT $$"}})
		b.expect("+ trap 'exit 5' INT; kill -INT $$\n", 5)
	})
}

func TestAStepRunsWhereNoPipeCanBeMade(t *testing.T) {
	inEachShell(t, func(_ *testing.T, b *box) {
		b.must(os.RemoveAll(filepath.Join(b.root, "dev")))
		b.start(Step{Measure: true, Commands: []string{"exit 3"}})
		b.expect("+ exit 3\n", 3)
	})
}

const printStatus = `printf '%s|' "$DRONE_BUILD_STATUS" "$DRONE_STAGE_STATUS" "$DRONE_STAGE_FINISHED" "$DRONE_FAILED_STEPS"; cat`

func TestTheGateOpensOnlyForAWholeStartSignalThatNamesTheStep(t *testing.T) {
	inEachShell(t, func(_ *testing.T, b *box) {
		b.start(Step{Gated: true, Commands: []string{printStatus}})
		wrong := plan.Status{Build: "wrong", Stage: "wrong"}
		right := StartSignal{Open: []int{3, 12}, Status: plan.Status{Build: "failure", Stage: "success", Finished: 5, FailedSteps: "-a b,$(x)\\n'é7\n"}}
		b.say(StartSignal{Open: []int{1, 2, 112}, Next: []int{12}, Status: wrong}.String() + "\n")
		b.say(strings.TrimSuffix(StartSignal{Open: []int{12}, Status: wrong}.String(), ".") + "\n" + right.String() + "\n" + right.String() + "\n")
		b.expect("+ "+printStatus+"\nfailure|success|5|"+right.Status.FailedSteps+"|", 0)
	})
}

func TestTheGateOpensByFileWithOrWithoutStandardInput(t *testing.T) {
	for _, closed := range []bool{false, true} {
		t.Run("closed="+strconv.FormatBool(closed), func(t *testing.T) {
			inEachShell(t, func(_ *testing.T, b *box) {
				b.start(Step{Gated: true, Commands: []string{printStatus}})
				b.awaitGate()
				if closed {
					b.must(b.stdin.Close())
				}
				b.put("run/drone/gate", StartSignal{Open: []int{12}, Status: plan.Status{Build: "success", Stage: "success", Finished: 9}}.String())
				b.expect("+ "+printStatus+"\nsuccess|success|9||", 0)
			})
		})
	}
}

// Before bash 4.3, no signal ends a read.
func TestTheGateOpensByFileInAShellThatNoSignalWakes(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs /proc")
	}
	inEachShell(t, func(_ *testing.T, b *box) {
		b.deaf = true
		b.start(Step{Gated: true, Commands: []string{"echo ran"}})
		b.awaitGate()
		b.put("run/drone/gate", StartSignal{Open: []int{12}, Status: plan.Status{Build: "success", Stage: "success"}}.String())
		b.expect("+ echo ran\nran\n", 0)
	})
}

func TestAStepMakesItsWorkingDirectoryAtItsTurn(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		dir := filepath.Join(b.root, "work", "it's", "$new")
		b.start(Step{Gated: true, WorkingDir: dir, Commands: []string{"pwd"}}, "PATH=/nowhere")
		b.awaitGate()
		if _, err := os.Stat(filepath.Dir(dir)); err == nil {
			t.Error("the directory was made before the step's turn")
		}
		b.openGate()
		b.expect("+ pwd\n"+dir+"\n", 0)
	})
}
