package schedule_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// kubelet starts the steps that do not wait, as soon as the pod has its Secrets, a node and its volumes.
func (w *world) kubelet(pod *object) func(*task) {
	return func(t *task) {
		fits := !w.hinders(pod.sizes, failure.Unschedulable) && (pod.claim == nil || w.cacheTrouble != claimTiedDown)
		t.await(func() bool { return pod.hasSecrets && fits && !w.areNodesFull() || pod.gone })
		w.sleep(t, pick(w, 0, w.upTo(2*time.Second)))
		pod.hasNode = !pod.gone
		if pod.claim != nil && w.cacheTrouble == claimSlowToMount {
			w.sleep(t, pick(w, cacheWait, time.Hour))
		}
		if pod.gone || pod.stopped {
			return
		}
		if w.oneIn(8) {
			pod.fault, pod.stopped, w.excused = failure.New(failure.Rejected, "the node refused the pod.", ""), true, true
			return
		}
		pod.placed = true
		if w.reruns > 0 {
			w.spawn(nil, pick(w, w.reclaim, w.reclaim, w.starve)(pod))
		}
		for i, step := range w.steps {
			if !step.Gated {
				w.begin(pod, i)
			}
		}
	}
}

func (r *runner) podFacts() schedule.PodFacts {
	pod := r.pod
	if pod == nil {
		return schedule.PodFacts{}
	}
	return schedule.PodFacts{
		HasNode: pod.hasNode, IsStarted: pod.placed, HasRunStep: pod.placed, HasFault: pod.fault != nil, IsDeleted: pod.gone, IsResizable: true,
		KilledByNode: r.w.killedWaiting(pod),
	}
}

func (r *runner) nameNextPod() {
	r.w.names++
	r.podName = fmt.Sprint("pod ", r.w.names)
}

func (r *runner) createPod(t *task, a schedule.CreatePod) schedule.Event {
	w := r.w
	if !r.may(t, "makes a pod", &r.interrupted) || r.interrupted {
		r.claimInDoubt = w.claimNamed(a.Claim)
		return r.failed()
	}
	if refusal := r.refusal(a.Claim != ""); refusal != nil {
		return schedule.Failed{Fault: refusal}
	}
	if claim := w.claimNamed(a.Claim); a.ColdCache != (len(w.cacheSteps) > 0 && (claim == nil || !claim.Warm || w.copiesCache)) {
		w.violate("a pod with the claim %q gets the sizes for another cache", a.Claim)
	}
	w.checkOrder()
	r.checkFallbacks(a)
	if !w.hasLeases && r.state.Record.Rerun.IsRerun() {
		w.holder = r // a successor that found only a deleted pod has written nothing so far
	}
	r.pod = r.create(t, lease.Pod, w.claimNamed(a.Claim))
	return schedule.PodCreated{Name: record.PodName{Name: r.pod.name}}
}

// lasting leaves out a trial, which may be undone.
func lasting(taken record.Fallbacks) record.Fallbacks { return taken.With(record.EndOfTrial()) }

// checkFallbacks checks that a new pod keeps to all that any runner has recorded in this attempt.
func (r *runner) checkFallbacks(a schedule.CreatePod) {
	w, saved, taken := r.w, r.w.attempt.fallbacks, lasting(r.state.Record.Fallbacks)
	w.checkSize(sizeOf(r.sizes))
	switch {
	case r.attempt() != w.attempt.number:
	case len(taken) < len(saved) || !slices.Equal(taken[:len(saved)], saved):
		w.violate("the fallbacks %v are repeated, as the runner knows only %v", saved, taken)
	case sizeOf(r.sizes) > sizeOf(w.sizesAfter(saved)), saved.Has(record.NoCache) && a.Claim != "":
		w.violate("a pod is made as if there had not been the fallbacks %v", saved)
	case taken.Count(record.NewPod) > w.rules.PodRetries, max(taken.Count(record.Peak), taken.Count(record.Unlearned), taken.Count(record.NoCache)) > 1:
		w.violate("a fallback is repeated: %v", taken)
	}
	for _, fallback := range r.state.Record.Fallbacks {
		w.reached = append(w.reached, string(fallback.Kind))
	}
}

func (r *runner) createSecrets(t *task, a schedule.CreateSecrets) schedule.Event {
	if a.SaveFirst {
		r.write(t, r.pod)
	}
	if !r.may(t, "makes the Secrets", &r.interrupted) || r.interrupted {
		return r.failed()
	}
	r.pod.hasSecrets, r.watchedFrom = true, r.w.now
	r.w.checkCap()
	return schedule.SecretsCreated{}
}

func (r *runner) watchPod(t *task, a schedule.WatchPod) schedule.Event {
	w, pod := r.w, r.pod
	if a.Refresh {
		r.write(t, pod)
	} else if a.Until > 0 {
		until, hadNode, wereFull := r.watchedFrom.Add(a.Until), pod.hasNode, w.areNodesFull()
		if a.Until <= r.lastWaited {
			w.violate("%s looks at its pod again without a pause", r.name)
		}
		if pod.claim != nil {
			until = w.now.Add(time.Second)
		}
		t.await(func() bool {
			hasChanged := pod.placed || pod.fault != nil || pod.hasNode != hadNode || w.areNodesFull() != wereFull
			return hasChanged || r.interrupted || !w.now.Before(until)
		})
		if r.interrupted {
			return r.failed()
		}
	}
	r.observe(pod)
	waited := w.now.Sub(r.watchedFrom)
	r.lastWaited = waited
	seen := failure.StartStatus{
		Waited: waited, HasNode: pod.hasNode, Started: pod.placed, Fault: pod.fault, Cache: w.cacheDelay(pod, waited),
		Slow: failure.New(failure.StartTimeout, "the pod did not start.", ""),
	}
	if !pod.hasNode {
		seen.Slow = failure.New(failure.Unschedulable, "no node took the pod.", "")
		w.schedulerSays(pod, &seen)
	}
	event := schedule.PodSeen{StartStatus: seen, Refreshed: a.Refresh}
	if w.learned && w.areNodesFull() && !pod.hasNode && w.nodes.outdates > 0 {
		event.NextMemory = sizeOf(pod.sizes) * 2
		if a.Refresh {
			w.nodes.outdates--
		}
	}
	return event
}

func (r *runner) awaitLastStatus(t *task, a schedule.AwaitLastStatus) schedule.Event {
	w, pod := r.w, r.pod
	if a.Delete && !pod.gone {
		w.log("%s deletes %s, and waits for its last status", r.name, pod.name)
		pod.gone, pod.stopped, pod.lastTrace = true, true, !w.hasLeases
		pod.fault = failure.PodLost(failure.Deleted, "the pod is gone.")
		// To a successor it is a pod that someone has deleted. So it is to this runner, if its lease has lapsed.
		w.attempt.lost, w.excused = true, w.excused || pod.placed || !w.hasLeases
		t.pause()
		r.observe(pod)
	}
	return schedule.LastStatus{NothingRan: !pod.placed || w.planted == retriesAnyLostPod}
}

func (r *runner) makeWay(t *task, a schedule.RemovePod) schedule.Event {
	r.w.sleep(t, a.After)
	if r.interrupted || !r.may(t, "replaces the pod", &r.interrupted) {
		return r.failed()
	}
	if r.w.planted == keepsClaim {
		a.Return = schedule.ClaimReturn{}
	}
	r.removePod(t, a.Removal)
	return schedule.PodRemoved{}
}

func (r *runner) removePod(t *task, removal schedule.Removal) {
	pod := r.pod
	if pod != nil {
		r.removing = removal.Mark
		if removal.Mark {
			r.write(t, pod)
		}
		if r.fence.Lost() {
			return
		}
		r.delete(t, pod)
		pod.stopped = pod.stopped || removal.Grace > 0 && !pod.cutOff
		r.fence.Drop(lease.Pod)
		r.pod, r.removing = nil, false
	}
	r.giveBackAfter(t, pod, removal.Return)
}

// keepPod leaves the pod to the runner that finds it ended. The claim stays the pod's until that shows that it has stopped.
func (r *runner) keepPod(t *task, a schedule.KeepPod) {
	r.removing = true
	r.write(t, r.pod)
	r.giveBackAfter(t, r.pod, a.Return)
	r.w.claimsExcused = r.w.claimsExcused || a.Return.Outcome.MayWrite
}

// timeStep tells of a timed step's start, as the engine does.
func (r *runner) timeStep(pod *object, number int) {
	if end := pod.ends[number-1]; !end.IsZero() {
		r.send(schedule.StepRunning{Pod: r.podNumber, Step: number, For: max(r.w.now.Sub(end.Add(-r.w.steps[number-1].length)), 0)})
	}
}

func (r *runner) stopStep(a schedule.StopStep) {
	if w := r.w; !r.fence.Lost() && !w.hasEnded(r.pod, a.Step-1) && w.planted != neverStopsStep {
		if w.steps[a.Step-1].opened && w.crashes == 0 {
			w.violate("%s has stayed open, and is stopped for its timeout", w.steps[a.Step-1].Name)
		}
		r.pod.ends[a.Step-1] = w.now
	}
}
