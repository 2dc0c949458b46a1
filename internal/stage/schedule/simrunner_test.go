package schedule_test

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/admission"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// runner is one runner's hold on the stage. It does with the schedule and the
// fence what internal/stage and lease.Lease do, one request at a time.
type runner struct {
	w     *world
	name  string
	fence *lease.Fence
	state schedule.State
	// object is its Lease, and pod its pod. Either may be nil.
	object, pod *object
	events      []schedule.Event
	// podGone is why the pod that it found no longer exists.
	podGone *failure.Failure
	// sizes and podName are those of its plan, and podNumber is the schedule's.
	sizes     *record.Sizes
	podName   string
	podNumber int
	// claimInDoubt is that of a pod whose making was cut short. For all it knows, that pod exists and has the claim.
	claimInDoubt *simClaim
	// watchedFrom is when the wait for its pod's start began, and lastWaited how long after that it last looked.
	watchedFrom time.Time
	lastWaited  time.Duration
	// shrunk is what it last told its pod, and verdictSaves counts the SaveVerdicts whose answer it has yet to hear.
	shrunk       []sizing.Progress
	verdictSaves int
	ticket       *admission.Ticket
	queued       bool
	// unreported counts the steps' reports that are under way.
	unreported int

	interrupted, unfenced, leaving, removing, exited, hasRun, reporting, noOutput bool
	why                                                                           *failure.Failure
	frozenUntil                                                                   time.Time
}

func (w *world) newRunner() *runner {
	w.names++
	r := &runner{w: w, name: fmt.Sprint("runner ", w.names)}
	r.fence = lease.NewFence(r.name, leaseLength)
	w.runners = append(w.runners, r)
	return r
}

// poll has a runner accept the stage whenever the server offers it.
func (w *world) poll(t *task) {
	for {
		t.await(func() bool { return w.stage.machine == "" && !w.isOver() })
		r := w.newRunner()
		r.state = schedule.Accept(record.State{Stage: drone.Stage{ID: 1, Machine: r.name}}, w.rules)
		accepted := false
		w.spawn(r, func(t *task) {
			late := w.planted == acceptsBeforeLease
			if w.hasLeases && !late {
				r.object = r.create(t, lease.Object, nil)
			}
			t.pause()
			if w.stage.machine != "" || w.isOver() {
				r.delete(t, r.object)
				r.exited = true
				return
			}
			w.log("%s accepts the stage", r.name)
			w.stage.machine, w.holder, accepted = r.name, r, true
			if w.hasLeases && late {
				t.pause()
				r.object = r.create(t, lease.Object, nil)
			}
			r.fence.FixPodLength()
			r.run(t)
		})
		t.await(func() bool { return accepted || r.exited || w.now.Before(r.frozenUntil) })
	}
}

// reconcile does what internal/stage/orphans does.
func (w *world) reconcile(t *task) {
	isOrphan := func(o *object) bool {
		return (!o.gone || o.lastTrace) && (o.header.HandedOver() || o.header.Lapsed(w.now.Add(-secondLook)))
	}
	for ; ; w.sleep(t, time.Second) {
		t.await(func() bool { return slices.ContainsFunc(w.objects, isOrphan) })
		var traces lease.Traces
		var seen []*object
		for _, o := range w.objects {
			if o.header.Ended && isOrphan(o) {
				o.gone = true
			} else if (!o.gone || o.lastTrace) && !o.header.Ended {
				traces, seen = append(traces, lease.Trace{Store: o.store, Name: o.name, Lease: o.header, Gone: o.gone}), append(seen, o)
			}
		}
		if len(traces) == 0 || w.now.Before(traces.FreeAt().Add(secondLook)) {
			continue
		}
		for i, o := range seen {
			traces[i].State, o.lastTrace = o.state.Pack(), false
		}
		r, latest := w.newRunner(), traces.Latest()
		w.spawn(r, func(t *task) { r.takeOver(t, latest) })
	}
}

func (w *world) named(name string) *object {
	return w.objects[slices.IndexFunc(w.objects, func(o *object) bool { return o.name == name })]
}

func (r *runner) takeOver(t *task, latest lease.Latest) {
	w := r.w
	takeover := schedule.Takeover{Record: latest.State, Crashed: !latest.Lease.HandedOver(), BypassesLease: latest.BypassesLease && w.planted != trustsPodsRecord && w.planted != rerunsFromLastTrace}
	takeover.HeldAt = timeline.At(latest.Lease.Until.Add(-leaseLength))
	if w.planted == forgetsFallbacks {
		takeover.Record.Fallbacks = nil
	}
	takeover.Record.Steps = w.inheritOpenSteps(takeover.Record.Steps)
	switch {
	case latest.Pod != nil && !latest.Pod.Gone:
		r.pod = w.named(latest.Pod.Name)
		r.fence.TakeFrom(lease.Pod, latest.Pod.Lease)
		if latest.State.ColdCache != r.pod.firstState.ColdCache {
			w.violate("the record does not say which cache %s was sized for", r.pod.name)
		}
		if r.pod.claim != nil {
			takeover.Claim, takeover.ClaimSteps = schedule.Claim{Name: r.pod.claim.name, Pod: r.pod.name}, w.cacheSteps
		}
		if made := sizeOf(r.pod.sizes); latest.State.Pod != nil && latest.State.Pod.Name == r.pod.name && (sizeOf(latest.State.Sizes) != made || sizeOf(w.sizesAfter(latest.State.Fallbacks)) != made) {
			w.violate("the record does not have the sizes that %s was made with", r.pod.name)
		}
	case latest.State.Pod != nil:
		r.podGone = failure.PodLost(failure.Deleted, "the pod was deleted.")
		// Nothing tells it from one that the last runner was replacing, before any step began. A pod that its
		// claim holds up may start just as it is given up, and goes without proof if all of its steps wait.
		gone := w.named(latest.State.Pod.Name)
		w.attempt.lost = w.attempt.lost || !gone.placed || gone.claim != nil && gone.begun() == 0
		w.excused, w.claimsExcused, w.reached = true, true, append(w.reached, "takeover of a deleted pod")
	default:
		w.reached = append(w.reached, "takeover without a pod")
	}
	r.state = schedule.Resume(takeover, w.rules)
	if latest.Object != nil {
		r.object = w.named(latest.Object.Name)
		r.fence.TakeFrom(lease.Object, latest.Object.Lease)
	}
	r.write(t, r.object)
	r.fence.FixPodLength()
	if !r.fence.Lost() {
		r.write(t, r.pod)
	}
	r.exited = r.fence.Lost()
	if r.exited {
		return
	}
	w.log("%s has taken the stage over", r.name)
	r.run(t)
}

func (r *runner) stamp(o *object) (header record.Lease, ok bool) {
	header, err := r.fence.Stamp(o.store, r.w.now)
	header.Server, header.Ended = "server", r.removing && o.store == lease.Pod
	if o.store == lease.Pod && r.fence.Has(lease.Object) {
		header.Object = r.object.name
	}
	return header, err == nil
}

func (r *runner) create(t *task, store lease.Store, claim *simClaim) *object {
	w := r.w
	o := &object{store: store, name: r.podName, claim: claim, ends: make([]time.Time, len(w.steps)), opens: make([]time.Time, len(w.steps))}
	if store == lease.Object {
		w.names++
		o.name = fmt.Sprint("lease ", w.names)
	}
	o.sizes, o.shrunk = r.sizes, make([]bool, len(w.steps))
	o.firstState, o.attempt = r.state.Record, r.attempt()
	o.header, _ = r.stamp(o)
	o.state, w.objects = r.state.Record, append(w.objects, o)
	w.log("%s makes %s", r.name, o.name)
	if store == lease.Pod {
		w.spawn(nil, w.kubelet(o))
	}
	t.pause()
	r.observe(o)
	return o
}

func (r *runner) observe(o *object) {
	r.fence.Observe(o.store, o.header, true)
	if o.gone && (!o.header.Ended || o.header.Holder != r.name) {
		r.fence.Vanish(o.store, r.w.now)
	}
}

// write reads an object, and replaces its record unless another has written it in between.
func (r *runner) write(t *task, o *object) {
	for o != nil && (o == r.object || o == r.pod) {
		r.observe(o)
		header, ok := r.stamp(o)
		version, state := o.version, r.state.Record
		if !ok || o.gone {
			return
		}
		t.pause()
		if o.gone || o.version != version && r.w.planted != ignoresVersion {
			continue
		}
		if o.header.Holder != r.name && header.Holder == r.name && state.Stage.Machine == r.w.stage.machine {
			r.w.holder = r
		}
		o.header, o.state, o.version = header, state, version+1
		if attempt := &r.w.attempt; state.Rerun.Attempt() == attempt.number && len(lasting(state.Fallbacks)) > len(attempt.fallbacks) {
			attempt.fallbacks = lasting(state.Fallbacks)
		}
		r.observe(o)
		return
	}
}

func (r *runner) delete(t *task, o *object) {
	t.pause()
	if o != nil && !o.gone {
		r.w.log("%s deletes %s", r.name, o.name)
		o.gone = true
	}
}

func (r *runner) send(event schedule.Event) { r.events = append(r.events, event) }

func (r *runner) leave() {
	if !r.leaving {
		r.w.log("%s gets SIGTERM", r.name)
		r.leaving, r.w.excused = true, r.w.excused || !r.w.hasLeases
		r.send(schedule.Leaving{})
	}
}

// run is the stage's loop.
func (r *runner) run(t *task) {
	w := r.w
	for store, held := range []**object{lease.Object: &r.object, lease.Pod: &r.pod} {
		w.spawn(r, func(t *task) {
			for {
				w.sleep(t, r.fence.RenewEvery(lease.Store(store)))
				r.write(t, *held)
			}
		})
	}
	var heardCancel, heardTimeout bool
	cancelled := func() bool { return w.stage.cancelled && !heardCancel }
	timedOut := func() bool {
		at, known := r.state.Deadline()
		return known && !heardTimeout && !w.now.Before(at)
	}
	for actions := r.hear(schedule.Began{}); ; {
		for _, action := range actions {
			if name := reflect.TypeOf(action).Name(); !slices.Contains(w.reached, name) {
				w.reached = append(w.reached, name)
			}
			w.log("%s: %T%+[2]v", r.name, action)
			r.perform(t, action)
		}
		r.exited = r.state.IsDone()
		if r.exited {
			return
		}
		r.checkShrunk()
		t.await(func() bool { return len(r.events) > 0 || r.fence.Lost() || cancelled() || timedOut() })
		var event schedule.Event = schedule.Changed{}
		switch {
		case len(r.events) > 0:
			event, r.events = r.events[0], r.events[1:]
		case cancelled():
			event, heardCancel = schedule.Stopped{Why: failure.Cancellation()}, true
		default:
			heardTimeout = timedOut()
		}
		w.isOverdue = w.isOverdue || heardTimeout || timedOut()
		actions = r.hear(event)
	}
}

func (r *runner) hear(event schedule.Event) (actions []schedule.Action) {
	w := r.w
	if _, saved := event.(schedule.VerdictsSaved); saved {
		r.verdictSaves--
	}
	w.log("%s hears %T", r.name, event)
	r.state, actions = schedule.Next(r.state, event, schedule.Facts{
		Now: w.now.Unix(), Millis: w.now.UnixMilli() % 1000, Lost: r.fence.Lost(), MayReplace: r.fence.MayReplace(w.now), PodIsWatched: !r.fence.ObjectCoversPod(), Pod: r.podFacts(),
		Findable: r.fence.Has(lease.Object) || r.fence.Has(lease.Pod) || w.planted == rerunsFromLastTrace && r.podGone != nil,
	})
	if opened, ok := event.(schedule.StepOpened); ok {
		r.noteOpen(opened)
	}
	return actions
}

// checkShrunk checks that a stage whose steps go on has told its pod of each that is over, unless it is saving the record for that.
func (r *runner) checkShrunk() {
	if !r.hasRun || r.interrupted || r.reporting || r.verdictSaves > 0 {
		return
	}
	for i, step := range r.state.Record.Steps {
		if step.Result.IsOver() && (r.shrunk == nil || !r.shrunk[i].IsOver()) {
			r.w.violate("%s keeps its request", step.Name)
		}
	}
}

// may waits for the fence before an act, and checks that only the holder passes it.
// A request is taken to arrive sooner than a successor's second look.
func (r *runner) may(t *task, what string, waived *bool) bool {
	w := r.w
	valid := func() bool { return r.fence.Valid(w.now) || w.planted == ignoresLapse }
	t.await(func() bool { return valid() || r.fence.Lost() || *waived })
	if r.fence.Lost() || !valid() {
		return !r.fence.Lost() && waived == &r.unfenced
	}
	// With no Lease, nothing is left to decide between two runners that both end a stage whose pod is gone.
	if w.holder != r && !w.isOver() && (w.hasLeases || r.pod != nil && !r.pod.gone) {
		w.violate("%s acted after %s took the stage: it %s", r.name, w.holder.name, what)
	}
	return true
}
