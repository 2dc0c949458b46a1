package failure

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func (p Pod) evicted() *Failure {
	words := p.Status.Message
	if p.Status.Reason != "Evicted" {
		mark := p.disruption()
		if mark.Reason != corev1.PodReasonTerminationByKubelet || !strings.Contains(mark.Message, "low on resource") {
			return nil
		}
		words = mark.Message
	}
	return p.eviction(words)
}

// MayHideEviction reports whether the pod would look the same had it been evicted for its own disk limit.
func (p Pod) MayHideEviction() bool {
	limited := func(v corev1.Volume) bool {
		return v.EmptyDir != nil && v.EmptyDir.SizeLimit != nil && v.EmptyDir.Medium == corev1.StorageMediumDefault
	}
	return p.Status.Phase == corev1.PodSucceeded && (p.sum(corev1.ResourceEphemeralStorage, limitsOf) > 0 || slices.ContainsFunc(p.Spec.Volumes, limited))
}

// HiddenEviction explains an eviction that the pod does not show. Event is empty where there is none.
func (p Pod) HiddenEviction(event string) *Failure {
	if event != "" {
		return p.eviction(event)
	}
	return New(Evicted, "the pod was evicted: it passed one of its disk limits.",
		"Raise resources.limits.ephemeral-storage, or a temp volume's size_limit. To say which, the runner needs the permission to list and watch events.")
}

var (
	volumeInWords    = regexp.MustCompile(`EmptyDir volume "([^"]*)"`)
	containerInWords = regexp.MustCompile(`Container (\S+) exceeded its local ephemeral storage limit`)
	// The node's figures mean nothing to a step's author. The kubelet's figures of use name
	// containers and not steps, and leave out the workspace, which is usually what filled the disk.
	figuresInWords = regexp.MustCompile(`(Threshold quantity: \S+, available: \S+|Container \S+ was using \S+, request is \S+, has larger consumption of \S+)\.( |$)`)
)

func (p Pod) eviction(words string) *Failure {
	cause := sentence("the pod was evicted: %s", figuresInWords.ReplaceAllString(words, ""))
	whose, cure := p.evictionCure(words)
	fault := New(Evicted, strings.TrimSpace(cause+" "+whose), cure)
	fault.Outgrown = slices.ContainsFunc(p.Steps, func(step plan.Step) bool {
		return p.Shortage().Using[step.Container] > 0 && p.hasOutgrown(step, p.factsOf(step, false).Run())
	})
	return fault
}

// evictionCure also says whose figure was too small.
func (p Pod) evictionCure(words string) (whose, cure string) {
	const disk = quantity.Storage
	switch volume, container := volumeInWords.FindStringSubmatch(words), containerInWords.FindStringSubmatch(words); {
	case len(p.Steps) == 0:
	case volume != nil:
		return "", fmt.Sprintf("Raise the limit of volume %q in the pipeline's volumes, as in temp: {size_limit: %s}", pipelineName(volume[1]), p.largerVolume(volume[1]))
	case container != nil && p.stepOf(container[1]) != nil:
		step := *p.stepOf(container[1])
		return fmt.Sprintf("That is %s at %s.", subject(step), p.limitOf(step, disk)), p.raiseLimit(step, disk, need.LimitAfterKill(p.limit(step, disk)))
	case strings.Contains(words, "ephemeral local storage"):
		step, limits := p.stepWithMost(func(s plan.Step) int64 { return p.limit(s, disk) }), p.sum(corev1.ResourceEphemeralStorage, limitsOf)
		return fmt.Sprintf("The workspace counts against the sum of the steps' limits. The largest is %s with %s.", subject(step), p.limitOf(step, disk)),
			p.raiseLimit(step, disk, p.limit(step, disk)+need.LimitAfterKill(limits)-limits)
	case strings.Contains(words, "resource: memory"):
		return p.shortOfMemory()
	case strings.Contains(words, "resource: ephemeral-storage"):
		// Any step's request counts for the whole pod.
		step := p.stepWithMost(func(s plan.Step) int64 { return p.reserved(s, disk) })
		return fmt.Sprintf("The pod requested %s disk, and the workspace counts; %s has %s.", p.requested(corev1.ResourceEphemeralStorage), subject(step), p.requestOf(step, disk)),
			p.raiseRequest(step, disk, need.RequestAfterKill(p.diskTooSmall()))
	}
	return "", restartCure
}

func (p Pod) diskTooSmall() int64 {
	var uses []need.Use
	for _, step := range p.Steps {
		uses = append(uses, p.use(step))
	}
	return need.DiskTooSmall(p.sum(corev1.ResourceEphemeralStorage, requestsOf), need.DiskOf(uses, p.Sizes.WorkspaceOnClaim()).Total())
}

// shortOfMemory names the running step that was furthest beyond its request.
func (p Pod) shortOfMemory() (whose, cure string) {
	const memory = quantity.Memory
	running := map[string]need.Facts{}
	for _, step := range p.Steps {
		if p.Meter == nil || !p.Meter.HasEnded(step) {
			running[step.Container] = p.factsOf(step, p.isOOMKilled(step))
		}
	}
	step := p.stepWithMost(func(s plan.Step) int64 {
		run := running[s.Container].Run()
		if run.TooSmall > 0 {
			return run.TooSmall - run.Reserved.Memory
		}
		return math.MinInt64
	})
	facts := running[step.Container]
	run := facts.Run()
	switch {
	case run.TooSmall == 0:
		return fmt.Sprintf("The pod requested %s memory, and no step is known to have used more than its own request.", p.requested(corev1.ResourceMemory)), restartCure
	case run.Quality == need.KilledByNode && run.Memory >= run.TooSmall:
		return fmt.Sprintf("At the time %s used %s, with %s.", subject(step), memory.About(run.Memory), p.requestOf(step, memory)), p.memoryCure(step, facts)
	default:
		return fmt.Sprintf("Before that %s was killed: %s", subject(step), hedged(facts.IsCauseGuessed(), p.killCause(step, run))), p.memoryCure(step, facts)
	}
}

func (p Pod) isOOMKilled(step plan.Step) bool {
	return slices.ContainsFunc(p.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == step.Container && p.IsOOMKill(step, s.State.Terminated)
	})
}

// stepWithMost passes over the clone step where another has as much.
func (p Pod) stepWithMost(figure func(plan.Step) int64) plan.Step {
	steps := p.Steps
	if len(steps) > 1 && steps[0].Clone {
		steps = slices.Concat(steps[1:], steps[:1])
	}
	return slices.MaxFunc(steps, func(a, b plan.Step) int { return cmp.Compare(figure(a), figure(b)) })
}
