package dronetest

import (
	"fmt"
	"strings"
	"time"

	"github.com/drone/drone-go/drone"
)

// Build is a handle on a build. Each call asks the server afresh. A step is
// named as in the pipeline; where stages share a name, the first has it.
type Build struct {
	Number int64
	server *Server
}

// Show returns the build with its stages and their steps.
func (b *Build) Show() *drone.Build {
	b.server.t.Helper()
	build, err := b.server.backend.show(b.Number)
	b.server.must("read the build", err)
	return build
}

// Wait waits for the build's end. After Cancel that is at once, though the
// runner may still be at work.
func (b *Build) Wait() *drone.Build {
	b.server.t.Helper()
	return b.WaitUntil("its end", func(build *drone.Build) bool { return !unfinished(build.Status) })
}

// WaitUntil waits for a condition, also through a restart of the server.
func (b *Build) WaitUntil(what string, done func(*drone.Build) bool) (build *drone.Build) {
	b.server.t.Helper()
	// Half a minute more than other waits: a timeout or a lost node takes a minute by itself.
	Within(b.server.t, Patience+30*time.Second, fmt.Sprintf("build %d: %s", b.Number, what), func() bool {
		var err error
		build, err = b.server.backend.show(b.Number)
		return err == nil && done(build)
	})
	return build
}

// Cancel does what the button does.
func (b *Build) Cancel() {
	b.server.t.Helper()
	b.server.must("cancel the build", b.server.backend.cancel(b.Number))
}

// BeginCancel is Cancel up to where the server has told the watchers, and has listed what it will end. It needs the simulation.
func (b *Build) BeginCancel() (finish func()) {
	b.server.t.Helper()
	simulated := b.server.backend.(*simulation)
	var rest func()
	b.server.must("cancel the build", simulated.ask(func() { rest = simulated.beginCancel(b.Number) }))
	return func() { b.server.must("cancel the build", simulated.ask(rest)) }
}

// Stage returns the build's first stage.
func (b *Build) Stage() *drone.Stage {
	b.server.t.Helper()
	build := b.Show()
	if len(build.Stages) == 0 {
		b.server.t.Fatalf("build %d has no stage: %s: %s", b.Number, build.Status, build.Error)
	}
	return build.Stages[0]
}

// Step gives a step, which must exist.
func (b *Build) Step(name string) *drone.Step {
	b.server.t.Helper()
	step, _ := b.mustFind(name)
	return step
}

// WaitStep waits until a step has a status, and fails as soon as it cannot get it.
func (b *Build) WaitStep(name, status string) *drone.Step {
	b.server.t.Helper()
	step, _ := findStep(b.WaitUntil(fmt.Sprintf("step %q to be %s", name, status), func(build *drone.Build) bool {
		step, _ := findStep(build, name)
		return !unfinished(build.Status) || step != nil && (step.Status == status || !unfinished(step.Status))
	}), name)
	if step == nil || step.Status != status {
		b.server.t.Fatalf("step %q of build %d will never be %s: %+v", name, b.Number, status, step)
	}
	return step
}

// Log waits until a step's log is stored, and gives it.
func (b *Build) Log(step string) (text string) {
	b.server.t.Helper()
	// A runner uploads a log before it ends the stage, unless the server ended it first.
	var late time.Time
	Until(b.server.t, fmt.Sprintf("the log of step %q", step), func() (stored bool) {
		b.server.t.Helper()
		build := b.Show()
		if late.IsZero() && !unfinished(build.Status) {
			late = time.Now().Add(30 * time.Second)
		}
		text, stored = b.StoredLog(step)
		if !stored && !late.IsZero() && time.Now().After(late) {
			b.server.t.Fatalf("build %d has ended, and step %q has no log", b.Number, step)
		}
		return stored
	})
	return text
}

// StoredLog gives a step's log, if there is one yet.
func (b *Build) StoredLog(step string) (text string, stored bool) {
	b.server.t.Helper()
	found, ref := findStep(b.Show(), step)
	if found == nil {
		return "", false
	}
	lines, err := b.server.backend.log(ref)
	b.server.must("read a log", err)
	return join(lines), lines != nil
}

// Card returns the data of a step's card, or "" if it has none.
func (b *Build) Card(step string) string {
	b.server.t.Helper()
	_, ref := b.mustFind(step)
	card, err := b.server.backend.card(ref)
	b.server.must("read a card", err)
	return string(card)
}

// Live returns the lines of a step that the server took while it ran, those sent
// again after a restart included.
func (b *Build) Live(step string) []Line {
	b.server.t.Helper()
	_, ref := findStep(b.Show(), step)
	return b.server.proxy.liveLines(ref.id)
}

// WaitLive waits for a live line that contains text and is not the echo of a
// command. It fails if the step ends without one.
func (b *Build) WaitLive(step, text string) (found Line) {
	b.server.t.Helper()
	var over bool
	b.WaitUntil(fmt.Sprintf("%q in the live log of step %q", text, step), func(build *drone.Build) bool {
		state, ref := findStep(build, step)
		for _, line := range b.server.proxy.liveLines(ref.id) {
			if strings.Contains(line.Text, text) && !strings.HasPrefix(line.Text, "+ ") {
				found = line
				return true
			}
		}
		over = !unfinished(build.Status) || state != nil && !unfinished(state.Status)
		return over
	})
	if over {
		b.server.t.Fatalf("step %q of build %d has ended with no live line that has %q", step, b.Number, text)
	}
	return found
}

func (b *Build) mustFind(name string) (*drone.Step, stepRef) {
	b.server.t.Helper()
	step, ref := findStep(b.Show(), name)
	if step == nil {
		b.server.t.Fatalf("build %d has no step %q", b.Number, name)
	}
	return step, ref
}

func findStep(build *drone.Build, name string) (*drone.Step, stepRef) {
	for _, stage := range build.Stages {
		for _, step := range stage.Steps {
			if step.Name == name {
				return step, refOf(build, stage, step)
			}
		}
	}
	return nil, stepRef{}
}

func refOf(build *drone.Build, stage *drone.Stage, step *drone.Step) stepRef {
	return stepRef{id: step.ID, build: build.Number, stage: stage.Number, step: step.Number}
}

func join(lines []*drone.Line) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(line.Message)
	}
	return text.String()
}

func unfinished(status string) bool { return underway(status) || status == drone.StatusWaiting }

func underway(status string) bool {
	return status == drone.StatusPending || status == drone.StatusRunning
}
