// Package schedule decides what happens next to a stage. It is a state machine
// with no clock, goroutine or client: Next takes an event and gives actions, and
// internal/stage performs them. A takeover is Resume, and then the same events.
package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// Rules are the settings that decisions depend on.
type Rules struct {
	PodRetries int
	// LimitSteps means that each step needs a slot.
	LimitSteps bool
	// ReserveWait is how long a pod waits for an autoscaler before a smaller one is tried.
	ReserveWait time.Duration
	// StartTimeout ends any wait for a pod's start but a queue, and CacheWait is the measure of a wait for its cache's claim.
	StartTimeout, CacheWait time.Duration
	KeepsCaches             bool
	// KeepFailed is how long the pod of a failed stage stays.
	KeepFailed time.Duration
	// TakeoverSpread is the time within which all the stages of a runner that is gone reach a successor.
	TakeoverSpread time.Duration
}

// State is where a stage stands. Next never changes one.
type State struct {
	// Record is what outlives the runner. A successor finds the rest out again.
	Record record.State

	rules Rules
	phase phase
	// inherited marks a stage that another runner has accepted.
	inherited bool
	// heldAt is when the runner before this one last wrote the record.
	heldAt  timeline.Moment
	leaving bool
	// stop says why no more steps may start. The record has it once that has cost a step.
	stop        *failure.Failure
	interrupted bool
	// final is the first reason to stop that rules out a rerun.
	final *failure.Failure
	// outline is nil if no new pod can be made.
	outline   *Outline
	admission admission
	pod       podState
	// unsaved means that the record has news which must be written before the next pod is planned.
	unsaved bool
	// afterSave is the job that waits for the record to be written.
	afterSave Action
	// shared marks a stage that was taken over from a deleted pod alone, as other runners may have too.
	shared bool
	// lastFault is why the last pod did not start.
	lastFault *failure.Failure
	// waitsFor says what keeps a starting stage from having a pod on a node, if that is known.
	waitsFor        string
	toldOfFullNodes bool
	triedWarmClaim  bool
	steps           []progress
	// slotAsked means that a step waits for a slot, and slotSpare that one has come.
	slotAsked, slotSpare bool
	// deaths are the notes on services that have ended early.
	deaths []string
	// onProbation means that the alarm for its end has been set.
	onProbation bool
}

// podState is what a stage knows of its present pod, or of the one that it is about to make.
type podState struct {
	// number tells news of this pod from late news of an earlier one.
	number int
	// adopted marks a pod that another runner made, and gone one that no longer exists.
	adopted, gone bool
	// fault is why no step can go on in it, and risk why it is better given up.
	fault, risk *failure.Failure
	// fallback is how the next pod will differ. The record has it only once this pod is gone, so that a successor knows what it finds.
	fallback record.Fallback
	wait     podWait
	cache    cacheUse
	// guard is whether the Lease rules out a rerun.
	guard    saving
	resizing resizing
}

type phase int

const (
	loading phase = iota
	announcing
	starting
	surveying
	running
	retiring
	reporting
	done
)

// Accept begins a stage that this runner has accepted.
func Accept(accepted record.State, rules Rules) State { return State{Record: accepted, rules: rules} }

// Takeover is what a successor finds of a stage.
type Takeover struct {
	Record record.State
	// Crashed means that the stage was not handed over, and BypassesLease that the record is not its Lease's.
	Crashed, BypassesLease bool
	// HeldAt is when the last holder wrote the record.
	HeldAt timeline.Moment
	// Claim is that of the pod, if it exists and has one. ClaimSteps has the numbers of the steps that mount it.
	Claim      Claim
	ClaimSteps []int
}

// Resume begins a stage that another runner has handed over, or held when it crashed.
func Resume(takeover Takeover, rules Rules) State {
	found := takeover.Record
	if len(found.Steps) > 0 && found.Steps[0].Receipt.ID == 0 {
		found.Steps = nil // the server may not have them
	}
	s := State{Record: found, rules: rules, inherited: true, heldAt: takeover.HeldAt, steps: make([]progress, len(found.Steps))}
	s.pod = podState{adopted: found.Pod != nil, cache: inheritedCache(takeover.Claim, takeover.ClaimSteps, found)}
	if stop := found.Stop; stop != nil {
		s.stop = failure.New(failure.Reason(stop.Reason), stop.Error, "")
		s.stop.TakenAway = found.Rerun.Due != nil
	}
	if takeover.Crashed {
		s.Record.Crashes++
		s.Record.Rerun.MayLag = found.Rerun.MayLag || takeover.BypassesLease && found.Pod != nil
	}
	return s
}

// Next gives the state after an event, and what to do about it.
func Next(s State, event Event, facts Facts) (State, []Action) {
	s.Record.Steps, s.steps, s.deaths = slices.Clone(s.Record.Steps), slices.Clone(s.steps), slices.Clip(s.deaths)
	t := &transition{State: s, facts: facts}
	switch {
	case s.phase == done:
	case facts.Lost:
		t.end(LetGo{})
	case event == Began{}:
		event.apply(t) // a stage that is out of time is loaded too, so that it can be ended
	default:
		t.checkTimeout()
		event.apply(t)
		if t.phase == running {
			t.run()
		}
		t.resize()
		t.considerProbation()
	}
	return t.State, t.actions
}

// IsDone reports whether the last action has been given.
func (s State) IsDone() bool { return s.phase == done }

// IsInherited reports whether another runner has accepted the stage.
func (s State) IsInherited() bool { return s.inherited }

// Deadline is when the stage times out. It is not known until the stage is loaded.
func (s State) Deadline() (at time.Time, known bool) {
	return time.Unix(s.Record.Stage.Started+s.Record.Timeout, 0), s.Record.Timeout > 0
}

// transition is a State on its way to the next.
type transition struct {
	State
	facts   Facts
	actions []Action
}

func (t *transition) do(action Action) { t.actions = append(t.actions, action) }

// tell adds a message about the whole stage to the lead step's log.
func (t *transition) tell(text string) { t.do(Note{Step: t.Lead(), Text: text}) }

func (t *transition) end(last Action) {
	t.phase = done
	t.do(last)
}

func (t *transition) checkTimeout() {
	at, known := t.Deadline()
	switch limit := time.Duration(t.Record.Timeout) * time.Second; {
	case !known || t.facts.Now < at.Unix():
	case t.phase == starting && t.waitsFor != "":
		Stopped{failure.TimedOutWaiting(limit, t.waitsFor)}.apply(t)
	default:
		Stopped{failure.TimedOut(limit)}.apply(t)
	}
}

// halt lets no more steps start, and stops those that run. The first reason stands.
func (t *transition) halt(why *failure.Failure) {
	// A step that was lost with its pod does not fail fast.
	t.stop = cmp.Or(t.stop, why)
	if !why.TakenAway && (why.Reason != failure.StepFailed || t.Record.Rerun.Due == nil) {
		t.final = cmp.Or(t.final, why)
	}
	t.interrupt(t.stop)
}

// abort is a halt that fails the stage even if it costs no step.
func (t *transition) abort(why *failure.Failure) {
	t.halt(why)
	if t.Record.Stop == nil {
		t.considerRerun()
	}
	t.Record.Stop = new(resultOf(t.stop, 0))
}

func (t *transition) interrupt(why *failure.Failure) {
	if !t.interrupted {
		t.interrupted = true
		t.do(Interrupt{Why: why})
	}
}

func (e Stopped) apply(t *transition) {
	t.halt(e.Why)
	if e.Why.Reason.IsServersOrder() || e.Why.Reason == failure.Timeout {
		t.do(Unfence{})
	}
}

func (e Aborted) apply(t *transition) {
	if t.phase == reporting {
		t.end(LetGo{}) // the next holder reports
		return
	}
	if t.phase == announcing {
		t.Record.Steps, t.steps = nil, nil
	}
	t.abort(e.Why)
	t.phase, t.pod.gone = running, true
	for i := range t.steps {
		if t.steps[i].followed {
			t.conclude(StepEnded{Step: i + 1, Fault: t.stop})
		}
	}
}

func (Leaving) apply(t *transition) {
	t.leaving = true
	if t.phase != running {
		t.interrupt(failure.StoppedEarly(t.Record.Pod != nil)) // the job's answer decides
	}
}

// leave hands the stage over if the runner is leaving, or stops it where nobody would carry it on.
func (t *transition) leave() (handedOver bool) {
	switch {
	case t.leaving && t.facts.Findable:
		t.end(HandOver{Return: t.pod.cache.giveBackUnused()})
	case t.leaving:
		t.halt(failure.StoppedEarly(t.Record.Pod != nil))
	}
	return t.phase == done
}

func (e PodFailed) apply(t *transition) {
	if e.Pod == t.pod.number {
		t.pod.fault = e.Fault
	}
}

func (e Confirmed) apply(t *transition) {
	t.Record = t.Record.WithReceipts(e.Receipts)
	t.do(SaveSoon{})
}

func (Changed) apply(*transition) {}
