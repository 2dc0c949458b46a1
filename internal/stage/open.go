package stage

import (
	"fmt"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// Debugger is a Reporter that enters open steps itself, so their logs need not say how.
type Debugger interface {
	// Opened tells of a step that has failed and stays open. It must not block.
	Opened(step plan.Step, shell plan.Shell)
}

// onOpen gives the function that tells the schedule, and whoever may enter, that a step stays open.
func (s *steps) onOpen(turn engine.Turn) func(engine.Open) {
	step, number, pod := turn.Step, s.pods.live.number, *s.stage.state.Record.Pod
	debugger, _ := s.logs.reporter.(Debugger)
	return func(open engine.Open) {
		s.inbox.send(schedule.StepOpened{Pod: number, Step: step.Number, ExitCode: open.Code, Fault: open.Fault})
		shell := plan.Shell{Namespace: pod.Namespace, Pod: pod.Name, Container: step.Container, For: open.For}
		if debugger != nil {
			debugger.Opened(step, shell)
			return
		}
		// A last line of hex or base64 may be the start of a wrapped secret. It would be held back, and the note behind it.
		_, _ = turn.Log.Write([]byte("\n")) // a step's log takes all
		turn.Log.Note(invitation(shell, open.Code))
	}
}

func invitation(shell plan.Shell, exitCode int) string {
	openFor := shell.For
	if openFor > time.Minute {
		openFor = openFor.Truncate(time.Minute)
	}
	return fmt.Sprintf("the step has failed with exit code %d, and stays open for %s. Enter it, with its variables and its directory:\n  %s\n"+
		"Leaving that shell finishes the step. With kubectl, it is: kubectl exec -it -n %s %s -c %s -- %s",
		exitCode, failure.AsWritten(openFor), shell.Command(), shell.Namespace, shell.Pod, shell.Container, strings.Join(script.EnterShell(), " "))
}
