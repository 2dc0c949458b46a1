package schedule_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/admission"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

const (
	leaseLength  = 9 * time.Second
	secondLook   = 2 * time.Second
	reserveWait  = 4 * time.Second
	startTimeout = time.Minute
)

// world is a Drone server with one stage, a cluster, and the runners.
type world struct {
	random  *rand.Rand
	planted bug
	now     time.Time
	tasks   []*task

	hasLeases bool
	rules     schedule.Rules
	timeout   int64
	// isOverdue means that a runner has seen the timeout pass.
	isOverdue bool
	steps     []*simStep
	stage     simStage
	objects   []*object
	quotaFull time.Time
	reruns    int
	attempt   simAttempt
	// learned means that the pipeline has a history, and obstacle what a pod that is sized by it runs into, if anything.
	learned  bool
	obstacle failure.Reason
	nodes    simNodes
	runners  []*runner
	// maxStages is the repository's cap, or 0. The ticket is nil until the stage is loaded, and its holder once it is freed.
	maxStages    int
	control      *admission.Control
	neighbours   []*neighbour
	ticket       *admission.Ticket
	ticketHolder *runner
	// cacheSteps has the numbers of the steps that mount a cache. claimsExcused means that a claim may stay lent.
	cacheSteps    []int
	cacheTrouble  cacheTrouble
	copiesCache   bool
	claims        []*simClaim
	claimsExcused bool
	// holder is the last runner to have taken the stage.
	holder *runner
	names  int

	// faults is how many are still to come, and calm makes them rare.
	faults, calm int
	// faultsAfter is how many steps have to begin before any fault, or the way to a pod would use them all up.
	faultsAfter int
	// excused means that something has happened for which a stage may end in an error.
	excused   bool
	crashes   int
	poison    poison
	violation string
	reached   []string
	traced    bool
	trace     []string
}

// simStep is a step, what it will do, and what it has done.
type simStep struct {
	record.Step
	exitCode int
	length   time.Duration
	// runs and reported are those of the present attempt. lastAttempt is the last in which it ran, or 0.
	runs, lastAttempt int
	reported          record.Result
	// killed means that the kernel has ended it in the present attempt.
	killed, killedAtLimit bool
	// openFor is the part of its length that follows its failure. opened means that a runner has heard of that failure in the present attempt.
	openFor time.Duration
	opened  bool
}

type simStage struct {
	status, machine      string
	announced, cancelled bool
	started              int64
	reason               failure.Reason
}

// object is a Lease or a pod. One that is gone stays, for those who still watch it.
type object struct {
	store   lease.Store
	name    string
	version int
	header  record.Lease
	state   record.State
	gone    bool
	// lastTrace marks a deleted pod whose record a daemon has kept.
	lastTrace bool
	// firstState is the record that a pod was made with, in its attempt. cutOff marks one that is gone and still runs.
	firstState record.State
	attempt    int
	cutOff     bool

	// placed means that its containers have started, and stopped that they have all ended.
	hasSecrets, hasNode, placed, stopped bool
	claim                                *simClaim
	// sizes is what the pod was made with, and shrunk marks the steps whose requests it has given up.
	sizes  *record.Sizes
	shrunk []bool
	fault  *failure.Failure
	// ends has the moment of each step's end, and is zero for one that has not begun.
	ends []time.Time
	// opens has the moment at which a step that stays open fails, and is zero for any other.
	opens []time.Time
	// kills has the kill for memory that a step has suffered, by its index.
	kills map[int]*failure.Failure
}

// begun counts the steps that have begun in a pod.
func (o *object) begun() (count int) {
	for _, end := range o.ends {
		if !end.IsZero() {
			count++
		}
	}
	return count
}

func newWorld(random *rand.Rand, planted bug, traced bool) *world {
	w := &world{
		random: random, planted: planted, traced: traced, now: time.Unix(1_000_000, 0), stage: simStage{status: drone.StatusPending},
		hasLeases: random.IntN(4) > 0, control: newControl(),
		rules: schedule.Rules{
			PodRetries: 2, ReserveWait: reserveWait, StartTimeout: startTimeout, KeepsCaches: true, CacheWait: cacheWait, TakeoverSpread: leaseLength,
			LimitSteps: random.IntN(5) == 0, KeepFailed: time.Duration(random.IntN(6)/5) * leaseLength,
		},
		reruns: max(0, random.IntN(4)-1), attempt: simAttempt{number: 1},
		timeout: 3600, faults: random.IntN(7), calm: []int{6, 15, 40}[random.IntN(3)],
	}
	if w.oneIn(12) {
		w.timeout = 5 + random.Int64N(20)
	}
	if w.oneIn(4) {
		w.quotaFull = w.now.Add(w.upTo(20 * time.Second))
		w.addQuotaNeighbours()
	} else if w.oneIn(5) {
		w.addRepoNeighbours()
	}
	w.learned = w.oneIn(3)
	if w.learned {
		w.obstacle = pick(w, "", failure.Unschedulable, failure.Unschedulable, failure.Quota, failure.Refused)
	}
	w.drawNodes()
	for i := range 1 + random.IntN(6) {
		w.steps = append(w.steps, w.drawStep(i))
	}
	if w.oneIn(3) {
		w.addCache()
	}
	w.faultsAfter = pick(w, 0, 0, 1, 1+random.IntN(len(w.steps)))
	w.spawn(nil, w.poll)
	w.spawn(nil, w.reconcile)
	w.spawn(nil, w.reconcile)
	return w
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(limit)))
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) drawStep(earlier int) *simStep {
	s := &simStep{exitCode: pick(w, 0, 0, 0, 0, 0, 0, 1, 1, plan.ExitEarly), length: pick(w, 0, w.upTo(4*time.Second))}
	s.Name, s.Result.Status = fmt.Sprint("step ", earlier+1), drone.StatusPending
	s.When = string(pick(w, plan.OnSuccess, plan.OnSuccess, plan.OnSuccess, plan.OnFailure, plan.Always))
	s.OnFail = string(pick(w, plan.FailStage, plan.FailStage, plan.FailStage, plan.FailIgnore, plan.FailFast))
	for number := 1; number <= earlier; number++ {
		if w.oneIn(2) {
			s.After = append(s.After, number)
		}
	}
	s.Detached = w.oneIn(6)
	if s.Detached {
		s.length = pick(w, time.Hour, time.Hour, s.length)
	}
	// Every other step that fails does so at its timeout, which has to come to the same.
	if s.exitCode == 1 && earlier%2 == 1 && !s.Detached {
		s.Timeout, s.length = 2, 2*time.Hour
	}
	s.Once = w.reruns > 0 && w.oneIn(4)
	s.Gated = len(s.After) > 0 || plan.When(s.When) == plan.OnFailure || w.rules.LimitSteps
	return s
}

func (w *world) log(format string, args ...any) {
	if w.traced {
		w.trace = append(w.trace, fmt.Sprintf("%7.3f  ", w.now.Sub(time.Unix(1_000_000, 0)).Seconds())+fmt.Sprintf(format, args...))
	}
}

func (w *world) violate(format string, args ...any) {
	if w.violation == "" {
		w.violation = fmt.Sprintf(format, args...)
		w.log("VIOLATION: %s", w.violation)
	}
}

func (w *world) isOver() bool {
	return w.stage.status != drone.StatusPending && w.stage.status != drone.StatusRunning
}

// isQuiet reports whether nothing more can happen.
func (w *world) isQuiet() bool {
	return (w.isOver() || w.stage.machine != "") &&
		!slices.ContainsFunc(w.runners, func(r *runner) bool { return !r.exited }) &&
		!slices.ContainsFunc(w.objects, func(o *object) bool { return !o.gone || o.lastTrace })
}

func (w *world) livePod() *object {
	for _, o := range w.objects {
		if o.store == lease.Pod && !o.gone && !o.header.Ended {
			return o
		}
	}
	return nil
}

// disturb may cause a fault, after any turn of any task.
func (w *world) disturb() {
	if w.faults == 0 || w.faultsAfter > 0 || !w.oneIn(w.calm) {
		return
	}
	var victim *runner
	for _, r := range w.runners {
		if !r.exited && (victim == nil || w.oneIn(2)) {
			victim = r
		}
	}
	pod := w.livePod()
	// Under the old Role, a stage with no pod is known not to survive its runner.
	switch fault, survives := w.random.IntN(10), victim != nil && (w.hasLeases || pod != nil && !victim.removing); {
	case fault < 3 && survives:
		w.log("%s crashes", victim.name)
		victim.exited = true
		w.crashes++
	case fault < 5 && survives:
		victim.frozenUntil = w.now.Add(w.upTo(3 * leaseLength))
		w.log("%s freezes for %s", victim.name, victim.frozenUntil.Sub(w.now))
		w.crashes++
	case fault < 7 && victim != nil:
		victim.leave()
	case fault < 9 && pod != nil:
		w.losePod(pod)
	case fault == 9 && !w.isOver():
		w.log("the build is cancelled")
		w.stage.status, w.stage.cancelled = drone.StatusKilled, true
	default:
		return
	}
	w.faults--
}

// begin lets a step's container pass its gate, which it can do once.
func (w *world) begin(pod *object, i int) {
	step := w.steps[i]
	if !pod.ends[i].IsZero() || pod.kills[i] != nil || !pod.placed || (pod.gone || pod.fault != nil) && !pod.cutOff {
		return
	}
	w.log("%s runs in %s", step.Name, pod.name)
	w.faultsAfter--
	w.countRun(pod, step)
	w.checkLent(pod, i+1)
	if pod.attempt != w.attempt.number {
		return
	}
	step.runs++
	if step.runs > 1 {
		w.violate("%s ran twice", step.Name)
	}
	pod.ends[i] = w.now.Add(step.length)
	if step.openFor > 0 {
		pod.opens[i] = pod.ends[i].Add(-step.openFor)
	}
	if pod.shrunk[i] {
		w.violate("%s runs without its request", step.Name)
	}
	for _, number := range step.After {
		if end := pod.ends[number-1]; !w.steps[number-1].Detached && w.now.Before(end) {
			w.violate("%s began before the end of step %d", step.Name, number)
		}
	}
	for _, later := range w.steps {
		if later.runs > 0 && slices.Contains(later.After, i+1) {
			w.violate("%s began after %s", step.Name, later.Name)
		}
	}
}

func (w *world) hasEnded(pod *object, i int) bool {
	return !pod.ends[i].IsZero() && !w.now.Before(pod.ends[i]) || pod.ends[i].IsZero() && pod.kills[i] != nil
}

// judge compares what the server was told with what happened.
func (w *world) judge() {
	w.reached = append(w.reached, w.stage.status)
	w.judgeReruns()
	w.judgeClaims()
	var failed, endedEarly, failedFast bool
	for _, s := range w.steps {
		fails := (s.runs > 0 && s.exitCode == 1 || s.failsByKill()) && !s.Detached && plan.OnFail(s.OnFail) != plan.FailIgnore
		failed, failedFast = failed || fails, failedFast || fails && plan.OnFail(s.OnFail) == plan.FailFast
		endedEarly = endedEarly || s.runs > 0 && !s.killed && !s.Detached && s.exitCode == plan.ExitEarly
	}
	switch status := w.stage.status; {
	case !w.isOver():
		w.violate("the stage is stranded as %s", status)
	case w.stage.reason == w.obstacle && w.obstacle != "" && w.hasLeases:
		w.violate("learning failed the stage: %s", w.stage.reason)
	case w.stage.reason == failure.Unschedulable && w.hasLeases:
		w.violate("full nodes failed the stage")
	case status == drone.StatusKilled && (w.stage.cancelled || w.stage.reason == failure.Timeout && w.timeout < 3600):
		return
	case status == drone.StatusError && (w.excused || w.stage.reason == failure.Orphaned && w.crashes >= schedule.MaxCrashes):
		return
	case isKill(w.stage.reason) && w.excused && slices.Contains(w.reached, string(failure.NoLease)): // the pod was given up for a rerun
		return
	case status != map[bool]string{false: drone.StatusPassing, true: drone.StatusFailing}[failed]:
		w.violate("the stage's result is untrue: %s (%s), and a step failed: %v", status, w.stage.reason, failed)
	}
	for _, s := range w.steps {
		want := []string{drone.StatusPassing}
		switch {
		case s.failsByKill() && !s.Detached:
			want = []string{drone.StatusFailing}
		case s.failsByKill():
			want = append(want, drone.StatusFailing)
		case s.runs == 0 && !failed && !endedEarly && plan.When(s.When) != plan.OnFailure:
			w.violate("the stage's result is untrue: it passed without %s", s.Name)
		case s.runs == 0:
			want = []string{drone.StatusSkipped}
		case s.Detached:
			want = append(want, drone.StatusFailing)
		case s.exitCode == 1:
			want = []string{drone.StatusFailing}
		}
		if failedFast {
			want = append(want, drone.StatusKilled)
		}
		if !slices.Contains(want, s.reported.Status) {
			w.violate("the result of %s is untrue: %s, want one of %v", s.Name, s.reported.Status, want)
		}
	}
}
