package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// Turn is a step whose time has come.
type Turn struct {
	Step   plan.Step
	Status plan.Status
	Log    Log
	// Running, if not nil, is called once the step is past its wait, with how long its container has run.
	Running func(ranFor time.Duration)
	// Pulling, if not nil, gets each sentence that the log gets on a container that is slow to come. The text is not masked.
	Pulling func(text string)
	// Up, if not nil, is called once the step runs and has passed its readiness check.
	Up func()
	// CaughtUp, if not nil, is called once all that the step printed before this turn has been copied. It must not block.
	CaughtUp func()
	// Opened, if not nil, is called when the step has failed and stays open. Run returns once it has closed.
	Opened func(Open)
	// LauncherError, if not nil, gets each error of the step's launcher. The text is not masked.
	LauncherError func(text string)
}

// Exit is how a step's process ended.
type Exit struct {
	Code int
	// Used is nil if the step was not measured. A step that was cut short has its last figures.
	Used *usage.Sample
	// Cache is the room that the step has left in the stage's cache.
	Cache script.Filesystem
	// Retried counts the tries after the first.
	Retried int
	// ServiceKill, for a step that has failed, is a kill that a service has suffered from its node, or nil.
	ServiceKill error
}

// Run starts a step, unless it has been started, and copies its log from the
// beginning until it ends. The error is a *failure.Failure where there is more
// to say than the exit code, or the cause of ctx. If ctx has ended already,
// Run starts nothing and only copies the log.
func (p *Pod) Run(ctx context.Context, turn Turn) (Exit, error) {
	defer p.starter.done(turn.Step)
	defer p.resizer.growth.follow(turn.Step, turn.Log)()
	run := &stepRun{
		Turn: turn, watcher: p.watcher, starter: p.starter, meter: p.meter, files: p.files, tries: tryLog{step: turn.Step, log: turn.Log},
		began: time.Now(), running: make(chan struct{}), closing: make(chan script.Closing, 1),
	}
	run.output = &lineWriter{out: turn.Log}
	run.backlog = &backlog{until: run.began, tell: turn.CaughtUp}
	starting := ctx.Err() == nil
	run.markRunning = sync.OnceFunc(func() {
		if starting {
			p.engine.metrics.StepStarted(wayOf(turn.Step.Start), time.Since(run.began))
		}
		p.starter.done(turn.Step)
		close(run.running)
	})
	if starting {
		p.starter.start(turn.Step, turn.Status)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	run.awaitNode = p.watchForShutdown(ctx, turn.Step)
	if err := run.awaitContainer(ctx, p.engine.startTimeout); err != nil {
		return Exit{}, err
	}
	p.files.begin(turn.Step)
	out := io.Writer(run.output)
	if turn.Step.Token != "" {
		scanner := script.NewScanner(out, turn.Step.Token, turn.Step.Retries+1, script.Handlers{
			Begun: run.onOpening, Used: run.onReport, Tried: run.tries.ended, Opened: run.onOpen, Closed: run.onClosing, Error: turn.LauncherError,
			Relayed: p.onRelayed,
		})
		defer scanner.Flush()
		out = scanner
	} else if token, _ := p.watcher.view().probeOf(turn.Step); token != "" {
		scanner := script.NewScanner(out, token, 0, script.Handlers{Used: func(used usage.Sample) { p.onProbe(turn.Step, used) }, Relayed: p.onRelayed})
		defer scanner.Flush()
		out = scanner
	}
	if !turn.Step.Start.Gated {
		run.markRunning()
	}
	follower := p.follow(turn.Step, out, turn.Log, run.backlog)
	defer follower.stop()
	p.spawn(func(context.Context) { run.afterStart(ctx) })
	p.spawn(func(context.Context) { p.hurryProbe(ctx, turn.Step) })
	p.spawn(func(context.Context) { p.meter.poll(ctx, turn.Step) })
	if p.plan.Tree != nil && turn.Step.Number == 1 {
		return p.awaitUpload(ctx, run, follower)
	}
	exit, err := run.awaitEnd(ctx, follower)
	follower.stop()
	err = run.blameTimeout(err)
	if fault, ok := errors.AsType[*failure.Failure](err); ok && fault.Reason == failure.OutOfMemory {
		run.tries.killedForMemory(exit.Code)
	}
	if exit.Code != 0 && exit.Code != plan.ExitEarly && !turn.Step.Detached {
		p.meter.awaitServices(ctx)
		exit.ServiceKill = p.serviceKill()
	}
	exit.Used, exit.Retried = run.ownUse(p.meter.finish(turn.Step)), run.tries.retries()
	p.files.end(turn.Step, exit.Used)
	return exit, err
}

// wayOf is a step's label in the metrics.
func wayOf(start plan.Start) string {
	switch {
	case start.Gated:
		return "gate"
	case start.Late:
		return "late"
	}
	return "first"
}

// stepRun is one call of Run.
type stepRun struct {
	Turn
	watcher     *watcher
	starter     *starter
	meter       *meter
	files       *memoryFiles
	backlog     *backlog
	output      *lineWriter // the follower's
	tries       tryLog      // the follower's, until that has stopped
	began       time.Time
	awaited     bool          // the container had not started when Run began
	running     chan struct{} // closed once the step is known to be past its wait
	markRunning func()
	awaitNode   func()
	closing     chan script.Closing
	opened      atomic.Bool // the launcher's output has been read
	stopped     atomic.Bool // the step exited with 0 after SIGTERM
	stayedOpen  atomic.Bool
}

// awaitContainer waits until the step's own image runs or has run.
func (r *stepRun) awaitContainer(ctx context.Context, limit time.Duration) error {
	waits := newWaitLog(r.Log)
	waits.tell = r.Pulling
	for {
		now := r.watcher.view()
		waiting := now.own(r.Step).Waiting
		switch {
		case now.started(r.Step):
			return nil
		case now.fault != nil:
			return now.fault
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case waiting != nil && now.Hopeless(r.Step, waiting) != nil:
			return now.Hopeless(r.Step, waiting)
		case time.Since(r.began) >= limit:
			return failure.SlowStep(r.Step, waiting, limit)
		case failure.IsPullError(waiting):
			waits.say(failure.StepWait(r.Step, waiting))
		default:
			waits.sayIfSlow(failure.StepWait(r.Step, waiting))
		}
		r.awaited = true
		r.backlog.clear() // a container that has not started has no log
		if r.Step.Start.Late {
			r.starter.swap(r.Step)
			if failed := r.starter.swapFailure(ctx, now, r.Step); failed != nil {
				return cmp.Or(r.afterSignal().fault, failed)
			}
		}
		_ = now.await(ctx, nextOf(r.began, quietWait, limit)) // the next round sees ctx end
	}
}

// awaitEnd waits until the step ends, one way or another.
func (r *stepRun) awaitEnd(ctx context.Context, follower *follower) (Exit, error) {
	for {
		now := r.watcher.view()
		if now.fault != nil || ctx.Err() != nil {
			follower.finish()
			return r.interrupted(ctx, now)
		}
		select {
		case closing := <-r.closing:
			return r.closed(ctx, closing)
		case <-follower.done:
			return r.ended(ctx)
		case <-now.changed:
		case <-ctx.Done():
		}
	}
}

func (r *stepRun) onOpening(whole bool) {
	r.opened.Store(true)
	r.markRunning()
	if !whole {
		r.Log.Note("gap: the beginning of this log is missing, as the node no longer had it")
	}
}

func (r *stepRun) onReport(sample usage.Sample) {
	r.files.report(r.Step, &sample)
	r.meter.report(r.Step, sample)
}

// onClosing leaves a step that got SIGTERM to the pod's status, which an eviction reaches after the log.
func (r *stepRun) onClosing(closing script.Closing) {
	if closing.Used != nil {
		r.onReport(*closing.Used)
	}
	r.stopped.Store(closing.Stopped)
	if !closing.Stopped {
		r.closing <- closing
	}
}

// interrupted lets a closing line stand, since its step ended by itself.
func (r *stepRun) interrupted(ctx context.Context, now view) (Exit, error) {
	select {
	case closing := <-r.closing:
		if closing.ExitCode == 0 || now.ended(r.Step) && now.fault == nil {
			return r.closed(ctx, closing)
		}
	default:
	}
	if now.fault != nil {
		return Exit{}, now.fault
	}
	return Exit{}, context.Cause(ctx)
}

// The status follows the closing line within about a second, unless the
// kubelet is busy with a pull. A step that was killed is worth a longer wait.
const (
	causeWithin     = 2500 * time.Millisecond
	killCauseWithin = 20 * time.Second
	killedExitCode  = 137
)

func (r *stepRun) closed(ctx context.Context, closing script.Closing) (Exit, error) {
	exit, limit := Exit{Code: closing.ExitCode, Cache: closing.Cache}, causeWithin
	lostProcess := closing.Used != nil && closing.Used.Kills > 0
	switch {
	case exit.Code == 0, exit.Code == plan.ExitEarly:
		return exit, nil
	case exit.Code == killedExitCode && !lostProcess:
		limit = killCauseWithin
	}
	now := r.watcher.until(ctx, limit, func(v view) bool { return v.fault != nil || v.ended(r.Step) })
	if err := r.explain(now); err != nil || !lostProcess {
		return exit, err
	}
	return exit, now.OutOfMemory(r.Step)
}

// ended is called once the container has ended and its log is read.
func (r *stepRun) ended(ctx context.Context) (Exit, error) {
	select {
	case closing := <-r.closing:
		return r.closed(ctx, closing)
	default:
	}
	var exit Exit
	now := r.afterSignal()
	if r.stopped.Load() && now.fault == nil {
		return exit, nil
	}
	if end := now.own(r.Step).Terminated; end != nil {
		exit.Code = int(end.ExitCode)
		if failed := now.EndedWithoutClosing(r.Step, end); failed != nil && now.fault == nil {
			return exit, failed
		}
	}
	return exit, r.explain(now)
}

func (r *stepRun) explain(now view) error {
	if now.fault != nil {
		return now.fault
	}
	if end := now.own(r.Step).Terminated; end != nil {
		if failed := now.Ended(r.Step, end); failed != nil {
			return failed
		}
	}
	return nil
}

// afterStart does what follows from the step's start, and tells of that start and of the step's readiness.
func (r *stepRun) afterStart(ctx context.Context) {
	select {
	case <-r.running:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return
	}
	r.starter.prefetch(r.Step)
	if r.Running != nil {
		r.Running(r.ranFor())
	}
	if r.Up == nil {
		return
	}
	for now := r.watcher.view(); r.Step.ReadyWithin > 0 && !r.isUp(now); now = r.watcher.view() {
		if now.ended(r.Step) || now.await(ctx, nil) != nil {
			return
		}
	}
	r.Up()
}

// isUp reports whether the step has passed its check, which is its container's startup probe.
func (r *stepRun) isUp(now view) bool {
	started := now.status(r.Step).Started
	return started != nil && *started
}
