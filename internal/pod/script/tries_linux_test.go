package script

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// asProcess1 keeps the launcher's "kill -1" from all other processes of this machine.
var asProcess1 = []string{"unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc", "setsid"}

// contain runs the launcher in a PID namespace, with a grace period of so many seconds and next to no pause.
func (b *box) contain(grace int) {
	out, err := exec.CommandContext(b.t.Context(), asProcess1[0], append(asProcess1[1:], "true")...).CombinedOutput()
	if err != nil {
		b.t.Fatalf("this test needs a PID namespace, so run it as root or allow user namespaces: %v %s", err, out)
	}
	b.under, b.edits = asProcess1, []string{"__grace=5", fmt.Sprint("__grace=", grace), pause, "__pause=0.1"}
}

const pause = "__pause=3"

// endOfTries is the launcher's decision where no further try is due.
const endOfTries Decision = "end"

func inEachContainer(t *testing.T, grace int, test func(*testing.T, *box)) {
	inEachShell(t, func(t *testing.T, b *box) {
		b.contain(grace)
		test(t, b)
	})
}

// expectTries compares what the step printed, without the echoes and the shell's words on signals.
func (b *box) expectTries(wantPrinted string, wantCode int, want ...Try) *Closing {
	b.t.Helper()
	output, closing, code := b.end()
	var printed []string
	for line := range strings.Lines(output) {
		if word, ours := strings.CutPrefix(line, "say "); ours {
			printed = append(printed, strings.TrimSpace(word))
		}
	}
	if diff := cmp.Diff(want, b.tries); diff != "" || strings.Join(printed, " ") != wantPrinted || code != wantCode {
		b.t.Errorf("exit code %d, want %d and the words %q; tries (-want +got):\n%s\noutput:\n%s", code, wantCode, wantPrinted, diff, output)
	}
	return closing
}

// escape leaves a process that ignores SIGTERM, in a session of its own. gone fails if it is there.
const (
	escape = `setsid sh -c 'trap "" TERM; echo $$ >pid; while :; do sleep 1; done' & until [ -s pid ]; do sleep 0.05; done`
	gone   = `[ ! -e pid ] || ! kill -0 "$(cat pid)" 2>/dev/null || exit 9; rm -f pid`
)

func TestAFailedTryIsFollowedByAnotherWithItsFilesAndWithoutItsProcesses(t *testing.T) {
	inEachContainer(t, 1, func(t *testing.T, b *box) {
		b.start(Step{Retries: 3, Measure: true, Commands: []string{gone, escape, "echo say $DRONE_STEP_TRY | tee -a tries", `[ "$(wc -l <tries)" = 3 ]`}})
		closing := b.expectTries("1 2 3", 0, Try{1, 1, false, Retry}, Try{2, 1, false, Retry}, Try{3, 0, false, endOfTries})
		if closing == nil || closing.ExitCode != 0 || closing.Used == nil || closing.Used.Elapsed < 0 {
			t.Errorf("the closing line is %+v", closing)
		}
	})
}

func TestWhatEndsTheTries(t *testing.T) {
	for name, c := range map[string]struct {
		command string
		want    []Try
	}{
		"the last":  {"exit 3", []Try{{1, 3, false, Retry}, {2, 3, false, endOfTries}}},
		"a pass":    {"true", []Try{{1, 0, false, endOfTries}}},
		"exit 78":   {"exit 78", []Try{{1, 78, false, endOfTries}}},
		"a stop":    {"kill -TERM 1; while :; do sleep 0.1; done", []Try{{1, 143, false, NoRetryAfterSignal}}},
		"memory":    {"echo oom_kill 1 >~/sys/fs/cgroup/memory/memory.oom_control; exit 137", []Try{{1, 137, false, NoRetryAfterOOM}}},
		"its death": {"kill -KILL -1 $$", []Try{{1, 137, false, Retry}, {2, 137, false, endOfTries}}},
	} {
		t.Run(name, func(t *testing.T) {
			inEachContainer(t, 60, func(_ *testing.T, b *box) {
				b.put("sys/fs/cgroup/memory/memory.oom_control", "oom_kill 0\n")
				b.start(Step{Retries: 1, Timeout: time.Hour, Commands: []string{c.command}})
				b.expectTries("", c.want[len(c.want)-1].ExitCode, c.want...)
			})
		})
	}
}

func TestAStopSignalInThePauseStartsNoFurtherTry(t *testing.T) {
	inEachContainer(t, 60, func(_ *testing.T, b *box) {
		b.edits = []string{pause, "__pause=600"}
		b.start(Step{Retries: 1, Commands: []string{"echo say ran; false"}})
		b.awaitLine(string(markOf(b.step.Token)) + "tried number=1 code=1 timed_out=0 decision=retry")
		child, err := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", b.process.Process.Pid))
		b.must(err)
		launcher, err := strconv.Atoi(strings.TrimSpace(string(child)))
		b.must(err)
		b.must(syscall.Kill(launcher, syscall.SIGTERM))
		b.expectTries("", 143)
	})
}

func TestATimeoutKillsWhatIgnoresSIGTERMInEachTry(t *testing.T) {
	for _, pipe := range []bool{true, false} {
		t.Run("pipe="+strconv.FormatBool(pipe), func(t *testing.T) {
			inEachContainer(t, 1, func(t *testing.T, b *box) {
				if !pipe {
					b.must(os.RemoveAll(filepath.Join(b.root, "dev")))
				}
				b.start(Step{Timeout: 2 * time.Second, Retries: 1, Measure: pipe, Commands: []string{"trap '' TERM", gone, escape, "sleep 600"}})
				closing := b.expectTries("", 124, Try{1, 124, true, Retry}, Try{2, 124, true, endOfTries})
				if closing == nil || closing.ExitCode != 124 || pipe && min(closing.Used.Elapsed, closing.Used.Earlier.Elapsed) < 2*time.Second {
					t.Errorf("the closing line is %+v", closing)
				}
			})
		})
	}
}

func TestATimeoutLetsEveryProcessCleanUpAndFailsAStepThatThenExitsWith0(t *testing.T) {
	inEachContainer(t, 600, func(_ *testing.T, b *box) {
		b.start(Step{Timeout: 4 * time.Second, Commands: []string{
			"trap 'exit 0' TERM", `setsid sh -c 'trap "sleep 0.3; echo say tidy; exit" TERM; sleep 600 & wait' &`, "wait",
		}})
		b.expectTries("tidy", 124, Try{1, 124, true, endOfTries})
	})
}

func TestTheWaitAtTheGateIsNoPartOfATimeout(t *testing.T) {
	inEachContainer(t, 1, func(t *testing.T, b *box) {
		b.start(Step{Gated: true, Measure: true, Timeout: 2 * time.Second, Commands: []string{"sleep 600"}})
		b.awaitGate()
		time.Sleep(2 * time.Second)
		b.openGate()
		if closing := b.expectTries("", 124, Try{1, 124, true, endOfTries}); closing == nil || closing.Used.Elapsed < 1990*time.Millisecond {
			t.Errorf("the closing line is %+v", closing)
		}
	})
}

func TestALauncherOutsideAContainerOfItsOwnSignalsNoOtherProcess(t *testing.T) {
	inEachContainer(t, 1, func(_ *testing.T, b *box) {
		b.under = append(b.under[:len(b.under):len(b.under)], "/bin/sh", "-c", `sleep 600 & "$@"; kill -USR1 $!; wait $!`, "sh")
		b.start(Step{Retries: 1, Commands: []string{"false"}})
		b.expectTries("", 128+int(syscall.SIGUSR1), Try{1, 1, false, Retry}, Try{2, 1, false, endOfTries})
	})
}
