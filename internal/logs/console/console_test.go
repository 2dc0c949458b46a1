package console

import (
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/google/go-cmp/cmp"

	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/steplog"
)

func begin(t *testing.T, colour bool, names ...string) (*Console, *strings.Builder, drone.Stage) {
	t.Helper()
	stage, out := drone.Stage{Name: "default"}, &strings.Builder{}
	for i, name := range names {
		stage.Steps = append(stage.Steps, &drone.Step{Number: i + 1, Name: name, Status: drone.StatusPending})
	}
	c := New(out, colour)
	if err := c.Begin(t.Context(), stage); err != nil {
		t.Fatal(err)
	}
	return c, out, stage
}

func expect(t *testing.T, out *strings.Builder, want string) {
	t.Helper()
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Errorf("the output (-want +got):\n%s", diff)
	}
}

func TestEachLineCarriesItsStepsName(t *testing.T) {
	c, out, _ := begin(t, false, "build", "unit tests")
	c.Line(1, "a long ")
	c.Line(1, "line\n")
	c.Line(1, "cut ")
	c.Line(2, "100%s\n")
	c.Line(1, "short\n")
	c.Card(2, []byte("{}"))
	expect(t, out, "[build] a long line\n[build] cut \n[unit tests] 100%s\n[build] short\n[unit tests] [runner] the step published a card of 2 bytes\n")
}

func TestTheRunnersLinesAreDimOnlyInColourAndYAMLHasNoPrefix(t *testing.T) {
	const own = "\x1b[31mred\x1b[0m\n"
	note := steplog.Noted("add:\n  resources: {}")
	c, out, _ := begin(t, false, "a")
	c.Line(1, own+note)
	expect(t, out, "[a] "+own+"[a] [runner] add:\n  resources: {}\n")
	c, out, _ = begin(t, true, "a")
	c.Line(1, note)
	expect(t, out, "\x1b[36m[a]\x1b[0m "+note)
}

func TestEachStepHasAColour(t *testing.T) {
	c, out, _ := begin(t, true, "a", "b")
	c.Line(1, "x\n")
	c.Line(2, "y\n")
	expect(t, out, "\x1b[36m[a]\x1b[0m x\n\x1b[33m[b]\x1b[0m y\n")
}

func TestTheClosingTableHasResultsAndTimes(t *testing.T) {
	c, out, stage := begin(t, false, "build", "lint", "test", "deploy")
	now := time.Unix(1, 0)
	c.now = func() time.Time { return now }
	run := func(step *drone.Step, took time.Duration, status string, code int) {
		step.Status = drone.StatusRunning
		c.Step(*step)
		now = now.Add(took)
		c.Step(*step)
		step.Status, step.ExitCode = status, code
		c.Step(*step)
	}
	stage.Steps[1].ErrIgnore = true
	run(stage.Steps[0], 1240*time.Millisecond, drone.StatusPassing, 0)
	run(stage.Steps[1], 0, drone.StatusFailing, 1)
	run(stage.Steps[2], 125400*time.Millisecond, drone.StatusFailing, 137)
	stage.Steps[3].Status = drone.StatusSkipped
	stage.Status, stage.Error = drone.StatusFailing, "out of memory.\nRaise the limit."

	if err := c.End(t.Context(), stage); err != nil {
		t.Fatal(err)
	}
	expect(t, out, `
STEP    RESULT                          TIME
build   success                         1.2s
lint    failure (exit code 1, ignored)  0.0s
test    failure (exit code 137)         2m5s
deploy  skipped                         -

stage "default": failure
out of memory.
Raise the limit.
`)
}

func TestAStageThatNeverBeganShowsItsError(t *testing.T) {
	out := &strings.Builder{}
	if err := New(out, false).End(t.Context(), drone.Stage{Name: "ci", Status: drone.StatusError, Error: "bad file"}); err != nil {
		t.Fatal(err)
	}
	expect(t, out, "stage \"ci\": error\nbad file\n")
}

func TestNamesAndErrorsCannotSteerTheTerminal(t *testing.T) {
	const text = "a\x1b[2J\rb"
	c, out, stage := begin(t, false, text+"\n")
	c.Line(1, "x\n")
	stage.Name, stage.Error = text, text
	if err := c.End(t.Context(), stage); err != nil || strings.ContainsAny(out.String(), "\x1b\r") || strings.Count(out.String(), `a\x1b[2J\rb`) != 4 {
		t.Errorf("the output is %q (%v)", out, err)
	}
}

func TestStepsThatPrintAtOnceKeepTheirLinesWhole(t *testing.T) {
	c, out, _ := begin(t, false, "a", "b")
	var group sync.WaitGroup
	for step, line := range []string{"of a\n", "of b\n"} {
		group.Go(func() {
			for range 500 {
				c.Line(step+1, line)
			}
		})
	}
	group.Wait()
	if a, b := strings.Count(out.String(), "[a] of a\n"), strings.Count(out.String(), "[b] of b\n"); a != 500 || b != 500 {
		t.Errorf("%d and %d lines are whole", a, b)
	}
}

func TestAFailureToPrintIsReturned(t *testing.T) {
	reader, writer := io.Pipe()
	_ = reader.Close()
	if err := New(writer, false).End(t.Context(), drone.Stage{}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("the error is %v", err)
	}
}
