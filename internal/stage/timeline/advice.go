package timeline

import (
	"fmt"
	"slices"
	"time"
)

// A wait is worth a line in a build's log from this length on, if it is also this share of the whole.
const (
	notableWait  = 10 * time.Second
	notableShare = 0.2
)

// IsNotable reports whether a wait has cost a real share of some time.
func IsNotable(wait, whole time.Duration) bool {
	return wait >= notableWait && wait.Seconds() >= notableShare*whole.Seconds()
}

// Delay is the kind of wait that has cost a stage most.
type Delay struct {
	Kind Kind
	// Length is all such time on the critical path, and Whole that of the stage.
	Length, Whole time.Duration
	// Worst is the span that has the largest part of it.
	Worst Span
}

// Delay reports false unless something other than the steps' work has cost a real share. Someone in a shell knows why it took long.
// Runner has no cause to name: it also has the time that an earlier release kept no account of.
func (t Timeline) Delay() (Delay, bool) {
	totals := t.Totals()
	waits := slices.DeleteFunc(totals.Waits(), func(kind Kind) bool { return kind == Runner })
	if len(waits) == 0 || totals[Shell] > 0 || !IsNotable(totals[waits[0]], t.Length()) {
		return Delay{}, false
	}
	delay := Delay{Kind: waits[0], Length: totals[waits[0]], Whole: t.Length()}
	var longest time.Duration
	for _, span := range t.Spans {
		var own Totals
		own.add(span)
		if span.Critical && own[delay.Kind] > longest {
			delay.Worst, longest = span, own[delay.Kind]
		}
	}
	return delay, true
}

// String is the line that ends a build's log.
func (d Delay) String() string {
	return fmt.Sprintf("Time: %s of this stage's %s (%.0f%%) went to %s", Format(d.Length), Format(d.Whole), 100*d.Length.Seconds()/d.Whole.Seconds(), d.causeAndCure())
}

func (d Delay) causeAndCure() string {
	const ask = "Ask the runner's operator "
	switch step := d.Worst.Name; d.Kind {
	case Queue:
		return "the Drone server's queue, before any runner took it. " + ask + "for more replicas or a higher DRONE_RUNNER_CAPACITY, unless the pipeline's concurrency or the repository's throttle held it."
	case Cap:
		return "waiting for other stages of this repository. Run fewer at once, or ask the runner's operator to raise the policy's max_stages_per_repo."
	case Quota:
		return "waiting for room in the namespace's quota. Lower the steps' resources.requests, or ask the runner's operator for a larger quota."
	case Node:
		return "waiting for a node. Lower the steps' resources.requests or loosen node_selector, or ask the runner's operator for more nodes."
	case Volume:
		return "waiting for the pod's volumes, which include a cache's. Mount fewer claims, or ask the runner's operator for storage that attaches faster."
	case Image:
		const cure = ". Use smaller images with fixed tags, or ask the runner's operator for a registry mirror near the nodes."
		if step != "" {
			return fmt.Sprintf("pulling images, most of all for step %q", step) + cure
		}
		return "pulling images" + cure
	case Start:
		return "starting containers. Each step is one, so join short steps, or ask the runner's operator whether the node is overloaded."
	case Slot:
		return "waiting for other steps on this runner to end. " + ask + "to raise DRONE_RUNNER_MAX_PROCS."
	case Readiness:
		return fmt.Sprintf("waiting for service %q to be ready. Make it start faster, or use depends_on so that only the steps that need it wait.", step)
	case CPU:
		if d.Worst.Throttled {
			return fmt.Sprintf("waiting for CPU, most of all in step %q, at its limit. Raise that step's resources.limits.cpu.", step)
		}
		return fmt.Sprintf("waiting for CPU on a busy node, most of all in step %q. Raise that step's resources.requests.cpu.", step)
	case Lost:
		return "pods that were lost, with what they had done. If that happens often, run on nodes that stay, or raise what ran out: resources.requests, or the cache's size."
	case Takeover:
		return "waiting for a runner to take it over from one that had stopped. " + ask + "why that one stopped, and for a second replica."
	case Pipeline:
		return "reading the pipeline, its secrets and its history. " + ask + "whether the Drone server or an extension is slow."
	case API:
		return "waiting for the cluster's API to make the pod. " + ask + "whether the API server or an admission webhook is slow."
	default:
		return d.Kind.Noun() + "."
	}
}
