package command

import (
	"context"
	"errors"
	"sync"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/shell"
)

// debugger is the console of exec --shell. It enters the first step that fails
// the stage, and any ignored failure before that. Later ones it only closes.
type debugger struct {
	*recordingConsole
	streams  streams
	client   *kube.Client
	terminal *shell.Terminal

	// inTurn runs work in the background, one at a time, unless cutOff has been called. That ends the work's context.
	inTurn func(work func(context.Context))
	cutOff context.CancelFunc
	// turn is held by such work, and guards entered.
	turn    sync.Mutex
	entered bool
}

// newDebugger fails if no shell could be opened, so that nobody waits for a failure in vain.
func newDebugger(ctx context.Context, s streams, out *recordingConsole, cfg *config.Config, namespace string) (*debugger, error) {
	client, _, err := s.client(cfg)
	if err != nil {
		return nil, err
	}
	if refusesStream(ctx, client.Allowed, namespace, "pods/exec") {
		return nil, shell.NoPermission(namespace)
	}
	ctx, cancel := context.WithCancel(ctx)
	d := &debugger{recordingConsole: out, streams: s, client: client, terminal: shell.TerminalOf(s.in, s.out), cutOff: cancel}
	d.inTurn = func(work func(context.Context)) {
		go func() {
			d.turn.Lock()
			defer d.turn.Unlock()
			if ctx.Err() == nil {
				work(ctx)
			}
		}()
	}
	return d, nil
}

func (d *debugger) Opened(step plan.Step, open plan.Shell) {
	d.inTurn(func(ctx context.Context) {
		resume := d.Pause()
		defer resume()
		switch err := d.visit(ctx, step, open); {
		case err == nil, ctx.Err() != nil:
		case errors.Is(err, shell.ErrClosed):
			d.streams.report("note", err.Error())
		default:
			d.streams.report("error", err.Error())
			d.streams.report("note", "the run waits for as long as the step is open. Ctrl-C ends it.")
		}
	})
}

func (d *debugger) visit(ctx context.Context, step plan.Step, open plan.Shell) error {
	if d.entered {
		return shell.Close(ctx, d.client, open)
	}
	d.entered = step.OnFail != plan.FailIgnore
	return shell.Enter(ctx, d.client, open, d.terminal)
}

// End cuts off a shell that is still open, and prints the closing table once the terminal is restored.
func (d *debugger) End(ctx context.Context, stage drone.Stage) error {
	d.cutOff()
	d.turn.Lock()
	defer d.turn.Unlock()
	return d.recordingConsole.End(ctx, stage)
}
