package schedule

import (
	"fmt"
	"slices"
	"strings"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/cache"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// This file follows what the steps do to a cache, and what it may have done to them.

// maxOwnExit is the highest exit code that no signal has caused.
const maxOwnExit = 128

func (e StepEnded) hasExited() bool { return e.Fault == nil && !e.Dismissed }

func (e StepEnded) endedWith(reason failure.Reason) bool {
	return e.Fault != nil && e.Fault.Reason == reason
}

func (e StepEnded) hasFailed() bool {
	return e.ExitCode != 0 && e.ExitCode != plan.ExitEarly || e.endedWith(failure.StartFailed)
}

// assessCache learns what a step has done to the cache. It gives the fault of one that has failed for lack of room there.
func (t *transition) assessCache(e StepEnded) *failure.Failure {
	t.tellOfHiddenFiles(e)
	use, step := &t.pod.cache, t.step(e.Step)
	if e.Cache.Volume != (Volume{}) {
		use.claim.Volume = e.Cache.Volume
	}
	volume := use.claim.Volume
	throughDaemon := e.hasFailed() && !step.Detached && cache.HasDaemonOverflowed(e.Cache.DaemonDisk, volume.Capacity, e.Cache.NoSpace)
	if throughDaemon {
		e.Cache.Disk = e.Cache.DaemonDisk
	} else if !use.isMountedBy(e.Step) {
		return nil
	}
	// A step that is stopped for a kill in another still runs.
	if e.hasExited() || e.endedWith(failure.OutOfMemory) && !e.Fault.OfPod {
		use.writers = slices.DeleteFunc(slices.Clone(use.writers), func(number int) bool { return number == e.Step })
	}
	if t.Record.HasStayedOpen() { // the claim goes, and what a person has put in it says nothing of the next one
		return nil
	}
	before, now := use.outcome, &use.outcome
	part := cache.Fullness(e.Cache.Disk, volume.Capacity)
	overflowed := throughDaemon || e.hasFailed() && cache.HasOverflowed(e.Cache.Disk, volume.Capacity, e.Cache.NoSpace)
	now.Failed = before.Failed || e.hasFailed() && plan.OnFail(step.OnFail) != plan.FailIgnore
	now.CutShort = before.CutShort || !e.hasExited() && !step.Detached
	now.Part, now.Overflowed = max(before.Part, part), before.Overflowed || overflowed
	now.Full = before.Full || overflowed || cache.IsFull(part, volume.First)
	switch {
	case overflowed && !step.Detached && e.ServiceKill == nil:
		return failure.FilledCache(step.Name, t.Record.ColdCache)
	case now.Full && !before.Full:
		t.warn(e.Step, fmt.Sprintf("the cache is %.0f%% full, so the next build starts with an empty cache. If that happens often, raise the cache's size.", 100*part))
	}
	t.assessLeftovers(e)
	return nil
}

func (t *transition) warn(step int, text string) { t.do(Note{Step: step, Text: "warning: " + text}) }

// cacheNeed is zero where the stage can no longer be compiled.
func (s State) cacheNeed() CacheNeed {
	if s.outline == nil || s.outline.Cache == nil {
		return CacheNeed{}
	}
	return *s.outline.Cache
}

func (t *transition) tellOfHiddenFiles(e StepEnded) {
	if hidden := t.cacheNeed().Hidden[e.Step]; len(hidden) > 0 && e.hasFailed() {
		t.do(Note{Step: e.Step, Text: "the policy mounts a cache over " + strings.Join(hidden, ", ") + ", which hides any files that the image has there."})
	}
}

// assessLeftovers lets what a stopped step has left, such as a lock, cost one build at most. Most stops leave nothing,
// and builds are cancelled all the time, so the cache stays until a step fails, or the same one has to be stopped again.
func (t *transition) assessLeftovers(e StepEnded) {
	use, step := &t.pod.cache, t.step(e.Step)
	if slices.Contains(t.cacheNeed().SafeToStop, e.Step) || step.Result.IsOver() {
		return
	}
	self, now := cache.StepNamed(step.Name), &use.outcome
	var isBlamed bool
	switch {
	case step.Detached: // the end of every stage stops it
		isBlamed = use.stopped != 0 && (e.hasExited() && e.hasFailed() || e.endedWith(failure.NotReady))
	case e.hasExited() && !e.hasFailed():
		now.Passed |= self
	case e.hasExited(), e.endedWith(failure.StepTimeout), e.endedWith(failure.Timeout):
		isBlamed = use.stopped != 0
	default:
		isBlamed = use.stopped&self != 0
	}
	if mayHaveLeftSomething(step, e) {
		now.Stopped |= self
	}
	if isBlamed && !now.Spoiled {
		now.Spoiled = true
		t.warn(e.Step, "an earlier build was stopped while it used the cache, and may have left a lock or half a file there. "+
			"The next build starts with an empty cache, so restart this one if that is why the step did not pass.")
	}
}

// mayHaveLeftSomething also counts a try that may have timed out, and a plugin's words of a full disk, where nothing measures the cache.
func mayHaveLeftSomething(step record.Step, e StepEnded) bool {
	mayHaveTimedOut, mayBeFull := step.Timeout > 0 && e.Retried > 0, e.Cache.NoSpace && e.Cache.Disk.Bytes == 0
	return !e.hasExited() || e.hasFailed() && (e.ExitCode > maxOwnExit || mayHaveTimedOut || mayBeFull)
}

// recall takes from a step's record what an earlier runner has learned of the cache.
func (c *cacheUse) recall(step record.Step) {
	self, now, result := cache.StepNamed(step.Name), &c.outcome, step.Result
	switch {
	case step.Detached, !result.IsOver(), result.Status == drone.StatusSkipped, result.Reason == string(failure.CacheFull):
	case result.Status == drone.StatusPassing:
		now.Passed |= self
	default:
		now.Spoiled = now.Spoiled || c.stopped != 0
		if result.Reason != string(failure.StepFailed) || result.ExitCode > maxOwnExit {
			now.Stopped |= self
		}
	}
}
