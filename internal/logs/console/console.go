// Package console shows a stage on a terminal: each step's lines as they come,
// and a closing table. It touches only the writer that it is given.
package console

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/steplog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// Console prints one stage. It is safe for concurrent use.
type Console struct {
	mu     sync.Mutex
	out    io.Writer
	colour bool
	now    func() time.Time
	steps  map[int]*progress
	// open is the step whose line is unfinished, or 0.
	open int
	// err is the first failure to print.
	err error
}

type progress struct {
	prefix           string
	started, stopped time.Time
}

// New prints to out, with ANSI colours if colour is set.
func New(out io.Writer, colour bool) *Console {
	return &Console{out: out, colour: colour, now: time.Now, steps: map[int]*progress{}}
}

// Begin learns the names of the stage's steps. A rerun begins anew.
func (c *Console) Begin(_ context.Context, stage drone.Stage) error {
	c.mu.Lock()
	clear(c.steps)
	c.mu.Unlock()
	for _, step := range stage.Steps {
		c.Step(*step)
	}
	return nil
}

// Step takes a step's new state. It reads its own clock, as the step's times are whole seconds.
func (c *Console) Step(step drone.Step) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.progress(step.Number, step.Name)
	switch {
	case step.Status == drone.StatusPending:
	case step.Status == drone.StatusRunning:
		if p.started.IsZero() {
			p.started = c.now()
		}
	case p.stopped.IsZero():
		p.stopped = c.now()
	}
}

// Line prints a line of the step with that number, or a piece of one.
func (c *Console) Line(step int, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for line := range strings.Lines(text) {
		plain, isNote := steplog.Plain(line)
		if !c.colour {
			line = plain
		}
		switch {
		case isNote && steplog.IsIndented(plain): // YAML can be pasted as it stands
			c.endLine()
		case c.open != step:
			c.endLine()
			line = c.progress(step, fmt.Sprint("step ", step)).prefix + line
		}
		c.open = step
		if strings.HasSuffix(line, "\n") {
			c.open = 0
		}
		c.print(line)
	}
}

// Card says that the step made a card, which only the Drone server can show.
func (c *Console) Card(step int, json []byte) {
	c.Line(step, steplog.Noted(fmt.Sprintf("the step published a card of %d bytes", len(json))))
}

// End prints the closing table. It returns the first error that printing met.
func (c *Console) End(_ context.Context, stage drone.Stage) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endLine()
	c.print(c.summary(stage))
	return c.err
}

func (c *Console) progress(number int, name string) *progress {
	if c.steps[number] == nil {
		c.steps[number] = &progress{prefix: c.paint(stepColour(number), "["+text.Label(name)+"]") + " "}
	}
	return c.steps[number]
}

func (c *Console) endLine() {
	if c.open != 0 {
		c.print("\n")
		c.open = 0
	}
}

func (c *Console) print(text string) {
	if _, err := io.WriteString(c.out, text); err != nil && c.err == nil {
		c.err = fmt.Errorf("cannot print the stage's output: %w", err)
	}
}
