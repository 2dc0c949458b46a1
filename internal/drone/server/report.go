package server

import (
	"context"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// Report reports one stage to the server in the background, so that the stage never waits for it.
type Report struct {
	stage   *remoteStage
	logs    *logLimits
	watcher *watcher
	// spawn runs work in the background, until stop.
	spawn           func(func(context.Context))
	stop            func()
	receiptsChanged chan struct{}
	// announced means that Begin has sent the steps, whether or not an answer came.
	announced atomic.Bool

	mu    sync.Mutex
	steps []*stepReport
}

// Report begins to watch for the stage's cancellation. The caller must Close it.
func (c *Client) Report(stage drone.Stage, log *logrus.Entry) *Report {
	ctx, cancel := context.WithCancel(context.Background())
	r := &Report{stage: newRemoteStage(c.rpc, stage, log), logs: c.logs, stop: cancel, receiptsChanged: make(chan struct{}, 1)}
	r.spawn = func(work func(context.Context)) {
		go func() {
			defer r.logPanic()
			work(ctx)
		}()
	}
	r.watcher = newWatcher(r.stage, r.replayLiveLogs)
	r.spawn(r.watcher.run)
	return r
}

// logPanic keeps a fault in one stage's reports from ending the runner. End still reports the results.
func (r *Report) logPanic() {
	if cause := recover(); cause != nil {
		r.stage.logger().Errorf("panic: %v\n%s", cause, debug.Stack())
	}
}

// Accepted takes the stage as it is once accepted.
func (r *Report) Accepted(stage drone.Stage) {
	stage.Status = drone.StatusPending
	r.stage.learn(func(v *stageView) { v.version, v.exact, v.lastReport = stage.Version, true, &stage })
}

// handBackTimeout is short, as a runner hands back only when it is stopping.
const handBackTimeout = 5 * time.Second

// HandBack queues the stage again. The server allows that until Begin.
func (r *Report) HandBack(stage drone.Stage) error {
	ctx, cancel := context.WithTimeout(context.Background(), handBackTimeout)
	defer cancel()
	stage.Status, stage.Machine, stage.Steps = drone.StatusPending, "", nil
	err := retryWhileDown(ctx, longRetry, r.stage.probe, func(ctx context.Context) error {
		return r.stage.withVersionLock(ctx, func() error { _, err := r.stage.update(ctx, stage); return err })
	})
	if isStale(err) { // the server has ended it, or has it back by a try whose answer was lost
		return nil
	}
	return err
}

// Close drops whatever has not been reported.
func (r *Report) Close() {
	r.stop()
	for _, step := range r.allSteps() {
		step.discard()
	}
}

// Stopped is closed once the build is known to be cancelled, or the stage to be ended by the server.
func (r *Report) Stopped() <-chan struct{} { return r.stage.stopped }

// StopCause says why the stage was stopped. It is nil until Stopped is closed.
func (r *Report) StopCause() *failure.Failure { return r.stage.stopCause() }

// CheckAlive asks whether the stage is still alive, with no read of its details, and waits for a server that is down.
// It succeeds if so. After an error, StopCause is set if the server has ended the stage. Otherwise only Refresh can tell.
func (r *Report) CheckAlive(ctx context.Context) error {
	err := r.stage.checkAlive(ctx, failure.EndedUnheard())
	if err == nil {
		r.watcher.checkAgainLater()
	}
	return err
}

// Refresh reads the stage's details, and learns its version and its status. Avoid it: version.go says how a read can do harm.
func (r *Report) Refresh(ctx context.Context) (intake.Job, error) { return r.stage.refresh(ctx) }

// SetLogger sets the logger for messages about the stage.
func (r *Report) SetLogger(log *logrus.Entry) { r.stage.setLogger(log) }

// SetGuard sets a check that must pass before each request that changes anything. It may block, and may be nil.
func (r *Report) SetGuard(check func(context.Context) error) { r.stage.setGuard(check) }

// SetVersionKeeper sets where a successor finds the stage's version.
func (r *Report) SetVersionKeeper(keeper VersionKeeper) { r.stage.setVersionKeeper(keeper) }

// Inherit starts from what the server has confirmed to an earlier runner.
func (r *Report) Inherit(state record.State) {
	// A stage with no steps in its record may never have been that runner's.
	if len(state.Steps) > 0 {
		r.stage.learn(func(v *stageView) {
			v.version, v.exact, v.lastReport = state.Stage.Version, state.ExactVersion, &state.Stage
		})
	}
	r.setSteps(state.Receipts(), true)
}

// TrustReceipt says that an inherited receipt does not lag, so that a conflict on its step is the sign of a cancellation.
// It changes nothing once the step has been reported, or the stage has stopped.
func (r *Report) TrustReceipt(number int) {
	if step := r.step(number); step != nil && !r.stage.isStopped() {
		step.edit(func() { step.mayLag = step.mayLag && step.state.Status != "" })
	}
}

func (r *Report) setSteps(receipts []record.Receipt, mayLag bool) {
	steps := make([]*stepReport, len(receipts))
	for i, receipt := range receipts {
		steps[i] = newStepReport(r.stage, r.logs, r.receiptsChanged, receipt, mayLag)
	}
	r.mu.Lock()
	replaced := r.steps
	r.steps = steps
	r.mu.Unlock()
	for _, step := range replaced {
		step.discard()
	}
	signal(r.receiptsChanged)
}

func (r *Report) allSteps() []*stepReport {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.steps
}

// step gives nil for a step that the server has not confirmed, as after a failed Begin.
func (r *Report) step(number int) *stepReport {
	if steps := r.allSteps(); number >= 1 && number <= len(steps) {
		return steps[number-1]
	}
	return nil
}

// Receipts gives what the server has confirmed of each step.
func (r *Report) Receipts() (receipts []record.Receipt) {
	for _, step := range r.allSteps() {
		_, receipt := step.current()
		receipts = append(receipts, receipt)
	}
	return receipts
}

// ReceiptsChanged is signalled whenever the result of Receipts has changed. Signals that are not read are merged.
func (r *Report) ReceiptsChanged() <-chan struct{} { return r.receiptsChanged }

// Step takes a step's new state.
func (r *Report) Step(state drone.Step) {
	if step := r.step(state.Number); step != nil {
		step.setState(state)
		step.start.Do(func() { r.spawn(step.run) })
	}
}

// Line takes a masked line of a step's log.
func (r *Report) Line(number int, text string) {
	if step := r.step(number); step != nil {
		step.addLine(text)
	}
}

// Card takes a step's masked card. A later one replaces it.
func (r *Report) Card(number int, json []byte) {
	if step := r.step(number); step != nil {
		step.setCard(json)
	}
}

func (r *Report) replayLiveLogs() {
	for _, step := range r.allSteps() {
		step.live.replay()
	}
}

// Flush waits until the steps that have ended are reported.
func (r *Report) Flush(ctx context.Context) {
	for _, step := range r.allSteps() {
		if isClosed(step.ended) {
			select {
			case <-step.done:
			case <-ctx.Done():
			}
		}
	}
}
