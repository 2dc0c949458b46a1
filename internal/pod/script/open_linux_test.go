package script

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// startOpen starts a step that may stay open for so long.
func (b *box) startOpen(step Step, limit time.Duration, environment ...string) {
	b.put(ShellDir+"/.keep", "")
	for _, file := range Entrance() {
		// The box has a bash only if the test puts one there.
		b.put(Dir+"/"+file.Name, strings.NewReplacer("/bin/sh -i", b.shell+" -i", "/run/drone", b.root+"/run/drone", "-v bash", "-v "+b.root+"/bash").Replace(file.Text))
	}
	b.edits = append(b.edits, "tick 0.5\ndone", "tick 0.1\ndone")
	step.OpenUntil = time.Now().Add(limit)
	b.start(step, environment...)
}

func (b *box) awaitOpen() (open fields) {
	b.awaitReported(func(kind kind, f fields) bool {
		if kind == kindEnded {
			b.t.Fatalf("the step has ended without staying open: %v", f)
		}
		open = f
		return kind == kindOpen
	})
	return open
}

// entrance runs as pods/exec would, with the container's environment and directory.
func (b *box) entrance(command []string) *exec.Cmd {
	cmd := exec.CommandContext(b.t.Context(), b.shell, append([]string{b.root + command[1]}, command[2:]...)...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = b.process.Dir, append([]string{"TERM=xterm"}, b.process.Env...), &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// enter types commands into the step's shell, and gives what they have printed.
func (b *box) enter(commands string) string {
	cmd, out := b.entrance(EnterShell()), filepath.Join(b.root, "out")
	cmd.Stdin = strings.NewReader("{ " + commands + "; } >" + out + "\n")
	screen, err := cmd.CombinedOutput()
	written, _ := os.ReadFile(out)
	if err != nil || strings.Contains(string(screen), "hunter2") {
		b.t.Errorf("the shell has ended with %v, and shown:\n%s", err, screen)
	}
	return string(written)
}

func (b *box) expectClosed(wantCode int) (output string) {
	b.t.Helper()
	output, _, code := b.end()
	variables, err := os.ReadFile(b.root + ShellDir + "/variables")
	if code != wantCode || err != nil || len(variables) > 0 {
		b.t.Errorf("exit code %d, want %d; %d bytes of variables are left (%v)\n%s", code, wantCode, len(variables), err, output)
	}
	return output
}

func TestTheShellHasTheVariablesAndTheDirectoryOfTheFailure(t *testing.T) {
	const (
		odd  = "it's \"$(x)\"\nexport PATH=é\\n"
		look = `false; printf '%s|' "$PWD" "$PLAIN" "$ODD" "$TOKEN" "${GONE-unset}" "${DRONE_NETRC_PASSWORD-unset}" "$TERM"; sh -c 'printf %s "$EXPORTED,${PLAIN-unset}"'`
		work = `mkdir "a b"; cd "a b"; PLAIN=1; export EXPORTED=2; unset GONE`
	)
	for name, c := range map[string]struct {
		commands []string
		hasBash  bool
	}{
		"within a command, in sh":      {[]string{"set -xuC; " + work + "; exit 7"}, false},
		"with no trap to run, in bash": {[]string{"trap : EXIT", work, `exec sh -c 'exit 7'`}, true},
	} {
		t.Run(name, func(t *testing.T) {
			inEachShell(t, func(t *testing.T, b *box) {
				if c.hasBash {
					bash, err := exec.LookPath("bash")
					b.must(errors.Join(err, os.Symlink(bash, b.root+"/bash")))
				}
				b.startOpen(Step{Measure: true, Commands: c.commands}, time.Hour,
					"ODD="+odd, "TOKEN=hunter2", "GONE=1", "DRONE_NETRC_PASSWORD=hunter2", "SHELLOPTS=errexit", "a.b=c")
				if open := b.awaitOpen(); open["code"] != "7" || open["seconds"] != "1800" || open["uptime"] == "" {
					t.Errorf("the launcher says %v", open)
				}
				if got, want := b.enter(look), b.root+"/work/a b|1|"+odd+"|hunter2|unset|unset|xterm|2,unset"; got != want {
					t.Errorf("the shell has\n%s\nwant\n%s", got, want)
				}
				b.expectClosed(7)
				if history, _ := filepath.Glob(b.root + "/.*history"); history != nil {
					t.Errorf("the shell has left %v", history)
				}
			})
		})
	}
}

// Debian's BusyBox drops a variable such as exit.code, so the test writes what the unpatched one does.
func TestAVariableWithADotInItsNameRunsNoProgram(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		b.startOpen(Step{Commands: []string{"PLAIN=1; exit 7"}}, time.Hour)
		b.awaitOpen()
		saved, err := os.ReadFile(b.root + ShellDir + "/variables")
		b.must(err)
		b.put(ShellDir+"/variables", "exit\n"+string(saved)+"export exit\n")
		if got := b.enter(`printf %s "$PLAIN"; alias`); got != "1" {
			t.Errorf("the shell has printed %q", got)
		}
		b.expectClosed(7)
	})
}

func TestSavingTheVariablesShowsNowhere(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		b.startOpen(Step{Commands: []string{"set -ax", "env | grep -c ^__ || :"}}, time.Hour, "TOKEN=hunter2", "BASH_XTRACEFD=1")
		if output := b.expectClosed(0); strings.Contains(output, "hunter2") || !strings.Contains(output, "\n0\n") {
			t.Errorf("the step has printed:\n%s", output)
		}
	})
}

func TestWhatClosesAnOpenStep(t *testing.T) {
	for name, closeStep := range map[string]func(*box){
		"a command":     func(b *box) { b.must(b.entrance(CloseShell()).Run()) },
		"a stop signal": func(b *box) { b.must(b.process.Process.Signal(syscall.SIGTERM)) },
	} {
		t.Run(name, func(t *testing.T) {
			inEachShell(t, func(t *testing.T, b *box) {
				b.startOpen(Step{Gated: true, Commands: []string{"exit 9"}}, time.Hour)
				early := b.entrance(CloseShell())
				_ = early.Run()
				if early.ProcessState.ExitCode() != ExitNotOpen {
					t.Errorf("before the failure: %v", early.ProcessState)
				}
				b.openGate()
				b.awaitOpen()
				b.must(b.entrance(CheckShell()).Run())
				closeStep(b)
				b.expectClosed(9)
			})
		})
	}
}

func TestAnOpenStepClosesInTime(t *testing.T) {
	for name, c := range map[string]struct {
		bounds  string
		entered bool
		limit   time.Duration
	}{
		"if nobody enters":     {"__unattended=1 __attended=7200", false, time.Hour},
		"if nobody leaves":     {"__unattended=0 __attended=1", true, time.Hour},
		"at its stage's limit": {"__unattended=1800 __attended=7200", true, 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inEachShell(t, func(t *testing.T, b *box) {
				b.edits = []string{"__unattended=1800 __attended=7200", c.bounds}
				if c.entered {
					b.put(ShellDir+"/entered", "")
				}
				began := time.Now()
				b.startOpen(Step{Commands: []string{"exit 9"}}, c.limit)
				b.expectClosed(9)
				if took := time.Since(began); took < 990*time.Millisecond {
					t.Errorf("the step has closed after %s", took)
				}
			})
		})
	}
}

func TestWhichStepsDoNotStayOpen(t *testing.T) {
	for name, c := range map[string]struct {
		command string
		limit   time.Duration
		code    int
	}{
		"exit 78":     {"exit 78", time.Hour, 78},
		"memory":      {"echo oom_kill 1 >~/sys/fs/cgroup/memory/memory.oom_control; exit 137", time.Hour, 137},
		"out of time": {"exit 1", -time.Second, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inEachShell(t, func(t *testing.T, b *box) {
				b.put("sys/fs/cgroup/memory/memory.oom_control", "oom_kill 0\n")
				b.startOpen(Step{Commands: []string{c.command}}, c.limit)
				b.awaitReported(func(kind kind, _ fields) bool {
					if kind == kindOpen {
						t.Fatal("the step stays open")
					}
					return kind == kindEnded
				})
				b.expectClosed(c.code)
			})
		})
	}
}

func TestAStepStaysOpenAfterItsLastTry(t *testing.T) {
	inEachContainer(t, 1, func(t *testing.T, b *box) {
		b.startOpen(Step{Retries: 1, Timeout: time.Hour, Commands: []string{"false"}}, time.Hour)
		b.awaitOpen()
		if try := b.enter("printf %s $DRONE_STEP_TRY"); try != "2" {
			t.Errorf("the shell is that of try %q", try)
		}
		b.expectClosed(1)
	})
}
