package schedule

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/cache"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// This file borrows a cache's claim for a pod, and gives it back.

// CacheNeed is what a plan asks of a cache.
type CacheNeed struct {
	// Steps has the numbers of those that mount it, and SafeToStop of those whose stop casts no doubt on it.
	Steps, SafeToStop []int
	// Hidden has, by a step's number, the directories of its image over which a policy mounts it.
	Hidden map[int][]string
	// Copy means that the steps get only a copy of a claim.
	Copy bool
	// Unsupported says why the stage can have no claim, if it cannot.
	Unsupported string
	// IfCold, if not nil, is the outline of the pod with the sizes for an empty cache.
	IfCold *Outline
}

// Claim is a cache's PersistentVolumeClaim, as it is lent to a pod. The zero Claim is none.
type Claim struct {
	Namespace, Name, Pod string
	Volume               Volume
}

// Volume is what is known of the room in a claim.
type Volume struct {
	// Capacity is in bytes, or 0 if it is not known. First is the part that the claim's first build filled.
	Capacity int64
	First    float64
}

// ClaimReturn gives a claim back. It does nothing if the Claim is zero.
type ClaimReturn struct {
	Claim   Claim
	Outcome cache.Outcome
}

// Given completes the return with whether the pod's last state shows that none of its containers runs.
func (r ClaimReturn) Given(podHasStopped bool) ClaimReturn {
	r.Outcome.MayWrite = r.Outcome.MayWrite && !podHasStopped
	return r
}

// CacheReport is what a step has shown of the cache.
type CacheReport struct {
	Disk script.Filesystem
	// DaemonDisk is zero unless a service's Docker daemon had run low on room in the cache by the step's end.
	DaemonDisk script.Filesystem
	// Volume is zero unless it has been read anew.
	Volume Volume
	// NoSpace means that the step's output spoke of a full disk.
	NoSpace bool
}

type (
	// BorrowClaim is a job. It waits for a lapsed lease, and then asks for a claim for the plan's pod.
	BorrowClaim struct {
		action
		// Fresh asks for one that no step has had.
		Fresh bool
	}
	// CountCache counts a pod that has started with a warm cache, or with a cold one.
	CountCache struct {
		action
		Cause cache.Cause
	}
)

// The answers to BorrowClaim.
type (
	// ClaimLent means that no other pod gets the claim. Size is in bytes, and Builds says in words whose cache it is.
	ClaimLent struct {
		Claim  Claim
		Warm   bool
		Size   int64
		Builds string
		// Stopped is the claim's.
		Stopped cache.Steps
		// AskedAt is when the claim was asked for, in Unix seconds.
		AskedAt int64
	}
	// ClaimDenied means that the pod has to do without one.
	ClaimDenied struct{ Cold cache.Cold }
)

// cacheUse is one pod's use of a cache.
type cacheUse struct {
	claim Claim
	// unused means that no pod with the claim can exist.
	unused bool
	// askedAt is that of ClaimLent.
	askedAt int64
	// steps has the numbers of those that mount the claim, and writers those of them that may be running.
	steps, writers []int
	// cause and note are for the metrics and the log. They are empty for a pod that another runner made.
	cause cache.Cause
	note  string
	// stopped is that of ClaimLent.
	stopped cache.Steps
	outcome cache.Outcome
}

func (c cacheUse) hasClaim() bool { return c.claim.Name != "" }

func (c cacheUse) mayWrite() bool { return c.hasClaim() && len(c.writers) > 0 }

func (c cacheUse) isMountedBy(step int) bool { return c.hasClaim() && slices.Contains(c.steps, step) }

func (c cacheUse) giveBack() ClaimReturn {
	c.outcome.MayWrite = c.mayWrite()
	return ClaimReturn{Claim: c.claim, Outcome: c.outcome}
}

// giveBackUnused is for a handover, as no pod would tell a successor of such a claim.
func (c cacheUse) giveBackUnused() ClaimReturn {
	if !c.unused {
		return ClaimReturn{}
	}
	return c.giveBack()
}

// CouldUseWarmClaim reports whether the pod's cache is cold only because no warm claim was free, and the pod may be replaced for one.
// A stage tries that once, as another may get the claim first, and each new pod is last in the queue.
func (s State) CouldUseWarmClaim() bool {
	cause := s.pod.cache.cause
	return (cause == cache.New || cause == cache.Busy) && s.mayRenewPod() && !s.triedWarmClaim && !s.followsFullCache()
}

func (s State) followsFullCache() bool {
	return s.Record.Rerun.IsRerun() && s.Record.Rerun.LastLoss().Reason == string(failure.CacheFull)
}

// hasSkippedCacheStep reports whether a successor with a record that lags might still run a step with the claim.
func (s State) hasSkippedCacheStep() bool {
	isSkipped := func(number int) bool { return s.step(number).Result.Status == drone.StatusSkipped }
	return s.pod.cache.hasClaim() && s.Record.Pod != nil && slices.ContainsFunc(s.pod.cache.steps, isSkipped)
}

// inheritedCache takes every step that has not exited for a writer, as the record lags.
func inheritedCache(claim Claim, mountedBy []int, found record.State) cacheUse {
	use := cacheUse{claim: claim, stopped: cache.Steps(found.Cache.Stopped), outcome: cache.Outcome{Copied: found.Cache.Copy, Spoiled: found.HasStayedOpen()}}
	for i, step := range found.Steps {
		if step.Result.Reason == string(failure.CacheFull) { // a daemon's client need not mount the claim
			use.outcome.Full, use.outcome.Overflowed = true, true
		}
		if !slices.Contains(mountedBy, i+1) || found.Cache.Copy {
			continue
		}
		use.steps = append(use.steps, i+1)
		status := step.Result.Status
		exited := status == drone.StatusPassing || status == drone.StatusFailing
		use.outcome.Ran = use.outcome.Ran || exited
		use.recall(step)
		if status != drone.StatusSkipped && (!exited || step.Detached) {
			use.writers = append(use.writers, i+1)
		}
	}
	return use
}

// provideCache gives the job that gets a new pod its claim, or makes the pod if it is to have none.
func (t *transition) provideCache() Action {
	dropped, wasDropped := t.Record.Fallbacks.Find(record.NoCache)
	switch need := t.outline.Cache; {
	case need == nil:
	case !t.rules.KeepsCaches:
		t.goCold(cache.Cold{Cause: cache.Off, Words: "this runner keeps none; its operator can set DRONE_CACHE_STORAGE_CLASS"})
	case need.Unsupported != "":
		t.goCold(cache.Cold{Cause: cache.Unsupported, Words: need.Unsupported})
	case wasDropped:
		t.pod.cache = cacheUse{cause: cache.Unavailable, note: dropped.Cause}
	default:
		t.pod.cache = cacheUse{steps: need.Steps}
		return BorrowClaim{Fresh: t.followsFullCache()}
	}
	return t.createPod(t.outline.Cache != nil)
}

// createPod settles the pod's sizes, which depend on its cache.
func (t *transition) createPod(coldCache bool) CreatePod {
	use := t.pod.cache
	t.Record.ColdCache, t.Record.Cache = coldCache, record.Cache{Note: use.note, Copy: use.outcome.Copied, Stopped: uint64(use.stopped)}
	if coldCache {
		t.outline = cmp.Or(t.outline.Cache.IfCold, t.outline)
	}
	return CreatePod{Pod: t.pod.number, Claim: t.pod.cache.claim.Name, ColdCache: coldCache}
}

func (t *transition) goCold(cold cache.Cold) {
	t.pod.cache = cacheUse{cause: cold.Cause, note: "the cache is cold, as " + cold.Words + "."}
}

func (e ClaimDenied) apply(t *transition) {
	t.goCold(e.Cold)
	t.proceed(t.createPod(true))
}

func (e ClaimLent) apply(t *transition) {
	use := &t.pod.cache
	use.claim, use.askedAt, use.stopped, use.unused = e.Claim, e.AskedAt, e.Stopped, true
	size := quantity.FormatBytes(e.Size)
	switch {
	case t.outline.Cache.Copy:
		use.steps, use.outcome.Copied = nil, true
		use.cause, use.note = cache.None, "the cache is warm, as a copy of the default branch's. What this build adds is not kept."
	case e.Warm:
		use.cause, use.note = cache.None, fmt.Sprintf("the cache is warm (%s, for %s).", size, e.Builds)
	default:
		use.cause, use.note = cache.New, fmt.Sprintf("the cache is cold, as it is new (%s, for %s).", size, e.Builds)
	}
	// A copy may lack some of the cache, so it gets the sizes of an empty one.
	t.proceed(t.createPod(!e.Warm || use.outcome.Copied))
	use.unused = t.phase != starting // else the pod is being made
}

// isClaimOverdue reports whether other runners may have stopped waiting for the claim's pod.
func (t *transition) isClaimOverdue() bool {
	return t.pod.cache.hasClaim() && time.Duration(t.facts.Now-t.pod.cache.askedAt)*time.Second >= cache.MakePodWithin
}

// expectFirstWriters comes before a new pod gets its Secrets, as its first steps then start by themselves.
func (t *transition) expectFirstWriters() {
	waits := func(number int) bool { return t.step(number).Waits() }
	t.pod.cache.writers = slices.DeleteFunc(slices.Clone(t.pod.cache.steps), waits)
}

// missCache replaces a pod that could not start with its claim.
func (t *transition) missCache(why *failure.Failure) {
	t.pod.cache.outcome.Missed, t.pod.cache.writers = true, nil
	t.notStarted(cacheUnusable, why)
}

func (t *transition) tellOfCache() {
	if use := t.pod.cache; use.note != "" {
		t.tell(use.note)
		t.do(CountCache{Cause: use.cause})
	}
}

// tellOfCacheAgain comes when a successor writes a step's log anew.
func (t *transition) tellOfCacheAgain(step int) {
	if t.Record.Cache.Note != "" && t.Record.Pod != nil && step == t.Lead() {
		t.tell(t.Record.Cache.Note)
	}
}

// lendCache gives a step that is about to run the pod's claim. One that does not mount it may still fill it, through a Docker daemon.
func (t *transition) lendCache(run *RunStep) {
	use := &t.pod.cache
	if len(use.steps) > 0 {
		run.Claim = use.claim
	}
	if !use.isMountedBy(run.Step) {
		return
	}
	use.outcome.Ran = true
	if !slices.Contains(use.writers, run.Step) {
		use.writers = append(slices.Clip(use.writers), run.Step)
	}
}
