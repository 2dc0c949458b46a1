package schedule_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/cache"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// Claims are lent and taken back by the real rules of internal/stage/cache.

const (
	cacheWait = 3 * time.Second
	poolSize  = 2
)

type simClaim struct {
	cache.State
	name      string
	discarded bool
	// entered means that a step has stayed open in a pod that had it.
	entered bool
	// filled means that a step has failed for lack of room in it.
	filled bool
	// leftWith names a pod that may not exist, and that had the claim when its stage was handed over.
	leftWith string
}

// cacheTrouble is what a pod with a claim runs into.
type cacheTrouble int

const (
	noTrouble cacheTrouble = iota
	claimRefused
	claimTiedDown
	// claimSlowToMount may end at any moment, also just as the runner gives the pod up.
	claimSlowToMount
)

func (w *world) addCache() {
	w.cacheTrouble = pick(w, noTrouble, noTrouble, noTrouble, claimRefused, claimTiedDown, claimSlowToMount)
	for i := range w.steps {
		if i == len(w.steps)-1 || w.oneIn(2) {
			w.cacheSteps = append(w.cacheSteps, i+1)
		}
	}
	w.copiesCache = w.oneIn(4)
	if w.copiesCache || w.oneIn(2) {
		w.claims = []*simClaim{{name: "claim 1", State: cache.State{Warm: true}}}
	}
}

func (w *world) mountsClaim(pod *object, number int) bool {
	return pod.claim != nil && !w.copiesCache && slices.Contains(w.cacheSteps, number)
}

// fullClaim is what a step reports that has left no room in its claim.
var fullClaim = schedule.CacheReport{Disk: script.Filesystem{Bytes: 1 << 30}, Volume: schedule.Volume{Capacity: 1 << 30}}

func (w *world) holderOf(claim *simClaim) cache.HolderPod {
	i := slices.IndexFunc(w.objects, func(o *object) bool { return o.name == claim.Holder && !o.gone })
	switch {
	case i < 0:
		return cache.Missing
	case w.objects[i].claim != claim || w.objects[i].stopped:
		return cache.Done
	}
	return cache.Using
}

func (r *runner) borrowClaim(t *task) schedule.Event {
	if !r.may(t, "borrows a claim", &r.interrupted) {
		return r.failed()
	}
	w, inUse := r.w, 0
	lend := func(claim *simClaim) schedule.Event {
		w.checkIdle(claim)
		claim.Holder, claim.Used = r.podName, w.now
		w.log("%s is lent to %s", claim.name, r.podName)
		return schedule.ClaimLent{Claim: schedule.Claim{Name: claim.name, Pod: r.podName}, Warm: claim.Warm, AskedAt: w.now.Unix()}
	}
	for _, claim := range w.claims {
		switch standing := claim.Standing(w.holderOf(claim), w.now); {
		case claim.discarded, claim.TooSmall:
		case standing == cache.Free:
			return lend(claim)
		case standing == cache.Abandoned:
			claim.discarded = true
		default:
			inUse++
		}
	}
	if inUse >= poolSize || w.copiesCache {
		return schedule.ClaimDenied{Cold: cache.Cold{Cause: cache.Busy}}
	}
	claim := &simClaim{name: fmt.Sprint("claim ", len(w.claims)+1)}
	w.claims = append(w.claims, claim)
	return lend(claim)
}

func (w *world) claimNamed(name string) *simClaim {
	i := slices.IndexFunc(w.claims, func(c *simClaim) bool { return c.name == name })
	if i < 0 {
		return nil
	}
	return w.claims[i]
}

func (r *runner) giveBack(t *task, back schedule.ClaimReturn) {
	w, claim := r.w, r.w.claimNamed(back.Claim.Name)
	if claim == nil {
		return
	}
	t.pause()
	if claim.Holder != back.Claim.Pod || claim.discarded {
		return
	}
	back.Outcome.Spoiled = back.Outcome.Spoiled && w.planted != trustsEnteredClaim
	next, why := claim.After(back.Outcome, w.now)
	if w.copiesCache {
		w.reached = append(w.reached, "a claim is copied")
		if why != "" || next != (cache.State{Warm: true, Used: w.now}) {
			w.violate("a stage with a copy leaves %s as %+v %s", claim.name, next, why)
		}
	}
	claim.State, claim.discarded = next, why != ""
	w.log("%s gives %s back: %+v %s", r.name, claim.name, back.Outcome, why)
	w.reached = append(w.reached, map[bool]string{true: "a claim is discarded", false: "a claim is given back"}[claim.discarded])
	if claim.Holder == "" && !claim.discarded {
		w.checkIdle(claim)
	}
}

// giveBackAfter comes once the pod, which may be nil, is removed or kept.
func (r *runner) giveBackAfter(t *task, pod *object, back schedule.ClaimReturn) {
	r.giveBack(t, back.Given(pod == nil || !pod.hasNode || pod.stopped || r.w.planted == assumesPodStopped))
}

// checkIdle comes when any other pod may get the claim.
func (w *world) checkIdle(claim *simClaim) {
	if claim.entered && w.remembersOpenSteps() {
		w.violate("%s is free, though a person may have changed it", claim.name)
	}
	if claim.filled && !claim.TooSmall && w.crashes == 0 {
		w.violate("%s is free, though it is full", claim.name)
	}
	for _, pod := range w.objects {
		for _, number := range w.cacheSteps {
			if pod.claim == claim && w.mountsClaim(pod, number) && !pod.stopped && w.now.Before(pod.ends[number-1]) {
				w.violate("%s is free while step %d of %s writes to it", claim.name, number, pod.name)
			}
		}
	}
}

// checkLent comes when a step begins.
func (w *world) checkLent(pod *object, number int) {
	if claim := pod.claim; w.mountsClaim(pod, number) && claim.Holder != pod.name && !claim.discarded {
		w.violate("%s is free while step %d of %s writes to it", claim.name, number, pod.name)
	}
}

// judgeClaims allows a claim to stay lent only where no runner could know what became of its pod. The pool then replaces it.
func (w *world) judgeClaims() {
	for _, claim := range w.claims {
		if claim.Holder != "" && claim.Holder != claim.leftWith && !claim.discarded && w.crashes == 0 && !w.claimsExcused {
			w.violate("%s is not given back", claim.name)
		}
	}
	if w.stage.reason == failure.Cache && !w.excused || w.stage.reason == failure.Refused && w.cacheTrouble == claimRefused && w.hasLeases {
		w.violate("the cache failed the stage")
	}
}

func (w *world) cacheDelay(pod *object, waited time.Duration) failure.CacheDelay {
	switch {
	case pod.claim == nil || pod.fault != nil:
	case w.cacheTrouble == claimTiedDown:
		return failure.CacheDelay{Cause: failure.TiedDown, For: waited, Why: failure.WithoutCache("no node with room can use its claim")}
	case w.cacheTrouble == claimSlowToMount && pod.hasNode:
		return failure.CacheDelay{Cause: failure.NotMounted, For: waited, Why: failure.WithoutCache("its node cannot mount its claim")}
	}
	return failure.CacheDelay{}
}
