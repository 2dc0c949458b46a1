package script

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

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
