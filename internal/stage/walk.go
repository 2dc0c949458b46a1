package stage

import (
	"context"
	"errors"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/record"
)

// errStageOver stops the services once no step needs them.
var errStageOver = errors.New("the stage is over")

// walker gives each step its turn. Only its own goroutine makes decisions; each
// running step has another, which sends it news.
type walker struct {
	*Stage
	news chan news
	// flying has the steps whose goroutine has yet to send its last news.
	flying map[int]flight
	// deaths are the notes on services that have ended early.
	deaths []string
	// room is nil unless a step waits for another to end, in any stage.
	room       <-chan struct{}
	toldOfRoom bool
}

type flight struct {
	plan.Step
	// past marks a step that had ended before this runner came.
	past bool
}

type news struct {
	step plan.Step
	up   bool
	exit engine.Exit
	err  error
}

// walk runs the steps until all have a result, or the stage can be handed over.
func (s *Stage) walk(work context.Context) {
	ctx, stop := context.WithCancelCause(work)
	defer stop(nil)
	w := &walker{Stage: s, news: make(chan news, 2*len(s.progress.steps)), flying: map[int]flight{}}
	defer w.land()
	w.heedStop(work, stop)
	w.followBegun(ctx)
	for interrupted := work.Done(); ; {
		if w.canLeave(work) {
			return
		}
		podChanged := w.heedPod()
		w.heedStop(work, stop)
		w.advance(ctx)
		if w.room == nil && len(w.flying) == 0 {
			return
		}
		if w.room == nil && w.onlyServicesFly() {
			stop(errStageOver)
		}
		select {
		case <-interrupted:
			interrupted = nil
		case <-w.room:
		case <-podChanged:
		case n := <-w.news:
			if !w.canLeave(work) {
				w.hear(n)
			}
		}
	}
}

// heedPod notices the pod's loss while no step runs that would. It gives a channel for the next look.
func (w *walker) heedPod() (changed <-chan struct{}) {
	if len(w.flying) > 0 || !w.hold.hasPod() {
		return nil
	}
	_, _, changed = w.pod.Current()
	if fault := w.pod.Fault(); fault != nil && w.room != nil {
		w.progress.halt(fault)
	}
	return changed
}

func (w *walker) heedStop(work context.Context, stop context.CancelCauseFunc) {
	if err := context.Cause(work); err != nil {
		w.progress.halt(failureOf(err))
	}
	if w.progress.stop != nil {
		stop(w.progress.stop)
	}
}

// advance starts or skips every step whose turn has come.
func (w *walker) advance(ctx context.Context) {
	w.room = nil
	for again := !w.catchingUp(); again; {
		again = false
		for _, step := range w.progress.steps {
			result := w.progress.result(step)
			// The first step shows as running from before its turn, so it cannot be skipped.
			shown := result.Status == drone.StatusRunning
			switch _, flying := w.flying[step.Number]; {
			case flying || isOver(result) || !w.progress.isDue(step):
			case !shown && (!w.progress.wants(step) || w.progress.stop != nil):
				w.skip(step)
				again = true
			case w.takeRoom(step, w.progress.stop != nil):
				w.launch(ctx, flight{Step: step})
			case shown && !w.toldOfRoom:
				w.toldOfRoom = true
				w.logOf(step).Note("waiting for a step of another build to end, as the runner is at its DRONE_RUNNER_MAX_PROCS")
			}
		}
	}
}

func (w *walker) skip(step plan.Step) {
	if w.progress.stop != nil && w.progress.wants(step) {
		w.progress.abort(w.progress.stop)
	}
	now := time.Now().Unix()
	w.note(step, record.Result{Status: drone.StatusSkipped, Started: now, Stopped: now})
}

// takeRoom counts a step against DRONE_RUNNER_MAX_PROCS, unless it has to wait.
func (w *walker) takeRoom(step plan.Step, regardless bool) bool {
	limit := w.Config.Runner.MaxProcs
	if regardless {
		limit = 0
	}
	if step.Detached {
		return true
	}
	ok, freed := w.procs.take(limit)
	if !ok && w.room == nil {
		w.room = freed
	}
	return ok
}

func (w *walker) giveRoom(step plan.Step) {
	if delete(w.flying, step.Number); !step.Detached {
		w.procs.free()
	}
}

// land gives back the room of the steps that another runner is to follow.
func (w *walker) land() {
	for _, f := range w.flying {
		w.giveRoom(f.Step)
	}
}

// catchingUp holds decisions back until the past is known.
func (w *walker) catchingUp() bool {
	for _, f := range w.flying {
		if f.past {
			return true
		}
	}
	return false
}

func (w *walker) onlyServicesFly() bool {
	for number, f := range w.flying {
		if f.past || !w.progress.up[number-1] {
			return false
		}
	}
	return true
}

func (w *walker) launch(ctx context.Context, f flight) {
	w.flying[f.Number] = f
	now := time.Now().Unix()
	if w.progress.result(f.Step).Status == drone.StatusPending && !f.past {
		w.note(f.Step, record.Result{Status: drone.StatusRunning, Started: now})
	}
	turn := engine.Turn{Step: f.Step, Status: w.progress.status(w.buildStatus, now), Log: w.outputOf(f.Step)}
	if f.Detached {
		turn.Up = func() { w.news <- news{step: f.Step, up: true} }
	}
	pod, hold := w.pod, w.hold
	go func() {
		n := news{step: f.Step, err: context.Cause(ctx)}
		if hold.hasPod() {
			if n.err = hold.check(ctx); n.err == nil {
				n.exit, n.err = pod.Run(ctx, turn)
			}
		}
		w.news <- n
	}()
}

func (w *walker) hear(n news) {
	if n.up {
		w.progress.up[n.step.Number-1] = true
		return
	}
	w.giveRoom(n.step)
	w.conclude(n)
}
