package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/cache"
)

// loan is a pod's hold on a cache's claim. A nil one is that of a pod that mounts no cache, and does nothing.
type loan struct {
	runner  *Runner
	log     *logrus.Entry
	request cache.Request
	// mounts has the numbers of the steps that have the cache.
	mounts map[int]bool

	mu sync.Mutex
	// claim is empty while the pod has none.
	claim string
	taken time.Time
	// first is the part of the claim that its first build filled, if that is known.
	first float64
	// capacity is the bytes of the claim's volume, if that is known.
	capacity int64
	// cause and line are what the metrics and the log are told. They are empty for a pod that another runner made.
	cause cache.Cause
	line  string
	// dropped is why this pod, or one before it, could not start with a claim.
	dropped *failure.Failure
	// writers has the steps with the cache that may be running.
	writers map[int]bool
	outcome cache.Outcome
}

// newLoan is for a pod that is about to be made, or that another runner made.
func (s *Stage) newLoan(p *plan.Plan) *loan {
	l := &loan{
		runner: s.runner, log: s.log, request: cache.Request{Namespace: p.Pod.Namespace, Pod: p.Pod.Name},
		claim: plan.CacheClaim(p.Pod), dropped: s.droppedCache, mounts: map[int]bool{}, writers: map[int]bool{},
	}
	inherited := l.claim != ""
	if !inherited && p.Cache == nil {
		return nil
	}
	for i, step := range p.Steps {
		if !slices.ContainsFunc(p.Pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == step.Container && plan.MountsCache(c) }) {
			continue
		}
		status := s.state.Record.Steps[i].Result.Status
		exited := inherited && (status == drone.StatusPassing || status == drone.StatusFailing)
		l.mounts[step.Number], l.outcome.Ran = true, l.outcome.Ran || exited
		if !step.Start.Waits() && !inherited || inherited && status != drone.StatusSkipped && (!exited || step.Detached) {
			l.writers[step.Number] = true
		}
	}
	if !inherited {
		l.request.Key, l.request.Size = s.cacheKey(p.Cache), p.Cache.Size
	}
	return l
}

// cacheKey gives each pipeline claims of its own, as those of one build run at once.
func (s *Stage) cacheKey(c *plan.Cache) cache.Key {
	var server string
	if s.server != nil {
		server = s.runner.Config.RPC.Host
	}
	key, pipeline := cache.KeyOf(server, s.input.Repo, s.input.Build), s.input.Pipeline
	key.Pipeline, key.Owners = pipeline.Name, c.Owners
	key.Platform = cmp.Or(pipeline.Platform.OS, "linux") + "/" + cmp.Or(pipeline.Platform.Arch, "amd64")
	return key
}

// take gives the plan's pod, with a claim if there is one to be had.
func (l *loan) take(ctx context.Context, p *plan.Plan) *corev1.Pod {
	if l == nil {
		return p.Pod
	}
	var claim cache.Claim
	var cold *cache.Cold
	asked, earlier := l.runner.clock.Now(), l.whyDropped()
	switch {
	case !l.runner.Config.Cache.IsOn():
		cold = &cache.Cold{Cause: cache.Off, Words: "this runner keeps none; its operator can set DRONE_CACHE_STORAGE_CLASS"}
	case p.Cache.Unsupported != "":
		cold = &cache.Cold{Cause: cache.Unsupported, Words: p.Cache.Unsupported}
	case earlier == nil:
		claim, cold = l.runner.Caches.Take(ctx, l.request)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case cold != nil:
		l.cause, l.line = cold.Cause, "the cache is cold, as "+cold.Words+"."
		return p.Pod
	case earlier != nil:
		l.cause, l.line = cache.Unavailable, earlier.Cause
		return p.Pod
	case claim.Warm:
		l.cause, l.line = cache.None, "the cache is warm"
	default:
		l.cause, l.line = cache.New, "the cache is cold, as it is new"
	}
	l.claim, l.taken, l.first, l.capacity = claim.Name(), asked, claim.First, claim.Capacity()
	l.line += fmt.Sprintf(" (%s, for %s).", quantity.FormatBytes(claim.Size()), claim.Builds())
	return p.WithClaim(l.claim, !claim.Warm)
}

// created takes the error of the pod's creation, and gives the one that the schedule is to hear.
func (l *loan) created(err error) error {
	if l == nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch fault, _ := errors.AsType[*failure.Failure](err); {
	case l.claim == "":
		return err
	case fault != nil && fault.Reason == failure.Refused: // if the claim is not why, the next pod is refused too
		l.dropped = failure.WithoutCache("%s", fault.Cause)
	case err == nil && l.runner.clock.Since(l.taken) > cache.MakePodWithin:
		l.dropped = failure.WithoutCache("the pod took so long to make that another may have its claim")
	default:
		return err
	}
	clear(l.writers) // no container starts without the pod's Secrets
	return l.dropped
}

// placed takes the error of the wait for the pod's start, and says how the cache stands if there is none.
func (l *loan) placed(err error, log engine.Log) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch fault, _ := errors.AsType[*failure.Failure](err); {
	case err == nil && l.line != "":
		log.Note(l.line)
		l.runner.Metrics.CacheUsed(string(l.cause))
	case fault == nil, !fault.Retry:
	case fault.Reason == failure.Cache:
		l.dropped, l.outcome.Missed = fault, true
		clear(l.writers)
	case fault.Reason == failure.Quota: // the pod never got its Secrets
		clear(l.writers)
	}
}

func (l *loan) whyDropped() *failure.Failure {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dropped
}

// run follows a step through run, and learns what it has done to the cache.
func (l *loan) run(ctx context.Context, turn engine.Turn, run func(context.Context, engine.Turn) (engine.Exit, error)) (engine.Exit, error) {
	if l == nil || !l.begin(turn.Step.Number) {
		return run(ctx, turn)
	}
	output := &scannedLog{Log: turn.Log}
	turn.Log = output
	exit, err := run(ctx, turn)
	if exit.Cache.Bytes > 0 {
		l.learnCapacity(ctx)
	}
	if words := l.end(turn.Step, exit, err, output.complaints.Heard()); words != "" {
		output.Note("warning: " + words)
	}
	return exit, err
}

func (l *loan) begin(step int) (hasClaim bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.claim == "" || !l.mounts[step] {
		return false
	}
	l.writers[step], l.outcome.Ran = true, true
	return true
}

// learnCapacity reads a claim that had no volume yet when it was taken, or that another runner took.
func (l *loan) learnCapacity(ctx context.Context) {
	l.mu.Lock()
	name, isKnown := l.claim, l.capacity > 0
	l.mu.Unlock()
	if isKnown {
		return
	}
	claim, err := l.runner.Caches.Get(ctx, l.request.Namespace, name)
	if err != nil {
		l.log.WithError(err).Debug("cannot read the cache's claim, so it is not known how full this step has left it")
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.first, l.capacity = claim.First, claim.Capacity()
}

// end says how the step has shown that the cache is full, and what follows, unless that was known.
func (l *loan) end(step plan.Step, exit engine.Exit, err error, complained bool) (warning string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fault, _ := errors.AsType[*failure.Failure](err)
	if err == nil || fault != nil && fault.Reason == failure.OutOfMemory {
		delete(l.writers, step.Number)
	}
	failed := exit.Code != 0 && exit.Code != plan.ExitEarly || fault != nil && fault.Reason == failure.StartFailed
	l.outcome.Failed = l.outcome.Failed || failed && step.OnFail != plan.FailIgnore
	l.outcome.CutShort = l.outcome.CutShort || err != nil && !step.Detached
	const afresh = ", so the next build starts with an empty cache. If that happens often, raise the cache's size."
	part, before := cache.Fullness(exit.Cache, l.capacity), l.outcome
	l.outcome.Part, l.outcome.Overflowed = max(before.Part, part), before.Overflowed || failed && complained
	l.outcome.Full = before.Full || l.outcome.Overflowed || cache.IsFull(part, l.first)
	switch {
	case l.outcome.Overflowed && !before.Overflowed && l.cause == cache.New:
		return "the step ran out of disk space, perhaps in the cache. That was empty, so the next builds do without it. Restart this one."
	case before.Full || !l.outcome.Full:
		return ""
	case cache.IsFull(part, l.first):
		return fmt.Sprintf("the cache is %.0f%% full", 100*part) + afresh
	}
	return "the step ran out of disk space, perhaps in the cache" + afresh
}

type scannedLog struct {
	engine.Log
	complaints cache.Complaints
}

func (s *scannedLog) Write(p []byte) (int, error) {
	s.complaints.Scan(p)
	return s.Log.Write(p)
}

// mayWrite reports whether the pod has a claim, and a step that may still write to it.
func (l *loan) mayWrite() bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.claim != "" && len(l.writers) > 0
}

// returnEarlyWithin is the longest that a claim's return delays the report of a stage.
const returnEarlyWithin = 2 * time.Second

// returnCacheEarly comes before the stage's report if it can, as that may start the pipeline's next build.
func (a *attempt) returnCacheEarly(ctx context.Context) {
	if a != nil && !a.cache.mayWrite() && a.lease.Standing().Valid {
		ctx, cancel := context.WithTimeout(ctx, returnEarlyWithin)
		defer cancel()
		_ = a.cache.giveBack(ctx, false, false) // the pod's removal tries again
	}
}

// returnCache comes once the pod is removed, or is kept and stopping.
func (a *attempt) returnCache(ctx context.Context, kept bool) {
	pod, _, _ := a.pod.Current()
	mayWrite := a.cache.mayWrite() && pod != nil && pod.Spec.NodeName != "" && !cache.HasStopped(pod)
	if err := a.cache.giveBack(ctx, mayWrite, kept); err != nil {
		a.cache.log.WithError(err).Warn("cannot give the cache's claim back, so it will be replaced by an empty one")
	}
}

func (l *loan) giveBack(ctx context.Context, mayWrite, kept bool) error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	claim, outcome := l.claim, l.outcome
	l.mu.Unlock()
	if claim == "" {
		return nil
	}
	outcome.MayWrite, outcome.Kept = mayWrite, kept
	if err := l.runner.Caches.Return(ctx, l.request.Namespace, claim, l.request.Pod, outcome); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.claim = ""
	return nil
}
