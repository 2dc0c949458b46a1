package script

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// The step must see what it would if its shell were started directly.
func TestTheEnvironmentSteersTheStepsShellAndNotTheLauncher(t *testing.T) {
	const look = `set +x; sleep 0.2; set -o | sort; env | grep -E '^(__|SHELLOPTS|BASHOPTS|TMOUT|FUNCNEST|EXECIGNORE|IFS=0|PATH)' | sort; exit 3`
	for _, variable := range []string{
		"SHELLOPTS=errexit:pipefail", "SHELLOPTS=allexport:nounset:noclobber:noglob:keyword", "SHELLOPTS=physical:history",
		"BASHOPTS=failglob:nocasematch:xpg_echo", "TMOUT=0.05", "FUNCNEST=1", "EXECIGNORE=*/mkfifo", "IFS=0123456789o",
		"ENV=quit", "BASH_ENV=quit", "CDPATH=/", "PATH=.:/usr/bin:/bin",
	} {
		t.Run(strings.ToLower(variable[:min(len(variable), 14)]), func(t *testing.T) {
			inEachShell(t, func(t *testing.T, b *box) {
				b.put("work/quit", "exit 9")
				b.must(os.WriteFile(filepath.Join(b.root, "work/du"), []byte("#!/bin/sh\n"), 0o700))
				b.start(Step{Gated: true, Measure: true, Commands: []string{look}}, variable)
				direct := exec.CommandContext(t.Context(), b.shell, filepath.Join(b.root, Dir, b.step.File().Name))
				direct.Dir, direct.Env, direct.SysProcAttr = b.process.Dir, b.process.Env, &syscall.SysProcAttr{Setsid: true}
				want, _ := direct.CombinedOutput()

				b.openGate()
				output, closing, code := b.end()
				if output != string(want) || code != 3 {
					t.Errorf("exit code %d and output\n%s\nwant 3 and\n%s", code, output, want)
				}
				if closing == nil || closing.ExitCode != 3 || closing.Used == nil || closing.Used.Workspace < 0 {
					t.Errorf("closing line %+v, want exit code 3 and the workspace's size", closing)
				}
			})
		})
	}
}

func TestEveryStopSignalReachesTheStepAsSIGTERMAndItCannotThenExitWith0(t *testing.T) {
	signals := []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGWINCH}
	if runtime.GOOS == "linux" {
		signals = append(signals, 37)
	}
	for _, signal := range signals {
		t.Run(signal.String(), func(t *testing.T) {
			inEachShell(t, func(t *testing.T, b *box) {
				b.start(Step{Gated: true, Measure: true, Commands: []string{"trap 'echo bye; exit 0' TERM; sleep 600 & echo ready; wait"}})
				b.openGate()
				b.awaitLine("ready")
				b.must(b.process.Process.Signal(signal))
				if output, closing, code := b.end(); !strings.Contains(output, "bye\n") || closing == nil || !closing.Stopped || code != 143 {
					t.Errorf("output %q, closing line %+v, exit code %d; want the trap's words, a line that says stopped, and 143", output, closing, code)
				}
			})
		})
	}
}

func TestAStopSignalEndsAWaitingStep(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		b.start(Step{Gated: true, Commands: []string{"echo ran"}})
		b.awaitGate()
		b.must(b.process.Process.Signal(syscall.SIGQUIT))
		// A signal that comes between two reads is acted on after the second.
		b.must(b.stdin.Close())
		if output, _, code := b.end(); output != "" || code != 143 {
			t.Errorf("output %q and exit code %d, want none and 143", output, code)
		}
	})
}

func TestNoArgumentOfOursHoldsAnythingOfThePipeline(t *testing.T) {
	for _, windows := range []bool{false, true} {
		one := Step{Number: 3, Windows: windows}
		other := Step{Number: 3, Windows: windows, Container: "httpd", Token: "db", Workspace: "/src", WorkingDir: "/src/app", Gated: true, Measure: true}
		if a, b := strings.Join(one.Command(), " ")+one.File().Name, strings.Join(other.Command(), " ")+other.File().Name; a != b {
			t.Errorf("%q differs from %q", a, b)
		}
	}
}
