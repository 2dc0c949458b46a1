package script

import (
	"fmt"
	"strings"
	"testing"
)

func TestAKillForMemoryFailsTheStepBeforeItsNextCommandWhetherItIsMeasuredOrNot(t *testing.T) {
	inEachCgroup(t, func(t *testing.T, b *box, show func(reading)) {
		for _, step := range []Step{
			{Commands: []string{untilTold}},
			{Commands: []string{untilTold + "; exit 78"}, Measure: true},
			{Commands: []string{untilTold, "echo uploaded"}},
			{Commands: []string{untilTold}, Retries: 1},
		} {
			show(reading{})
			step.Commands[0] = "rm -f ~/go; echo waiting; " + step.Commands[0]
			b.start(step)
			b.awaitLine("waiting")
			show(reading{kills: 1})
			b.put("go", "")

			output, closing, code := b.end()
			if output != "" || code != 137 || closing == nil || closing.ExitCode != 137 || closing.Used == nil || closing.Used.Kills != 1 {
				t.Errorf("%+v: output %q, exit code %d and closing line %+v", step, output, code, closing)
			}
		}
		if got, want := fmt.Sprint(b.tries), fmt.Sprint([]Try{{1, 137, false, NoRetryAfterOOM}}); got != want {
			t.Errorf("the tries are %s, want %s", got, want)
		}
	})
}

func TestAKillInAContainerThatTheStepHasStartedIsTheStepsToJudge(t *testing.T) {
	inEachShell(t, func(_ *testing.T, b *box) {
		for file, text := range cgroups["v2"](reading{kills: 1}) {
			if strings.HasSuffix(file, ".local") {
				text = "oom_kill 0\n"
			}
			b.put(file, text)
		}
		b.start(Step{Measure: true, Commands: []string{"true"}})
		b.expect("+ true\n", 0)
	})
}
