package failure

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// This file words who set a request or a limit, and how to raise it.

func (p Pod) sized(step plan.Step) (sized sizing.Sized, known bool) {
	i := slices.IndexFunc(p.Sizes.Steps, func(s sizing.Sized) bool { return s.Name == step.Name })
	if i < 0 {
		return sizing.Sized{}, false
	}
	return p.Sizes.Steps[i], true
}

func (p Pod) limit(step plan.Step, r quantity.Resource) int64 {
	return amount(limitsOf(p.container(step.Container)), corev1.ResourceName(r))
}

// reserved is the request before any scaling to the peak, as the pod has room for that.
func (p Pod) reserved(step plan.Step, r quantity.Resource) int64 {
	if sized, known := p.sized(step); known {
		return sized.Unscaled.Get(r)
	}
	return amount(requestsOf(p.container(step.Container)), corev1.ResourceName(r))
}

// limitOf gives words such as: its limit of 256MiB, which the policy "default" sets.
func (p Pod) limitOf(step plan.Step, r quantity.Resource) string {
	words := "its limit of " + r.Format(p.limit(step, r))
	switch sized, known := p.sized(step); {
	case !known:
		return words
	case sized.Limit.Get(r) != p.limit(step, r):
		return words + ", which a LimitRange or a webhook of the cluster sets"
	case step.Detached && sized.LimitFrom.Get(r).Kind == sizing.OfStep:
		return words + ", which the service itself sets"
	default:
		return words + ", which " + sized.LimitFrom.Get(r).String() + " sets"
	}
}

// requestOf gives words such as: a request of 1GiB from the step itself.
func (p Pod) requestOf(step plan.Step, r quantity.Resource) string {
	if p.reserved(step, r) == 0 {
		return "no request set"
	}
	sized, _ := p.sized(step)
	return withOrigin("a request of "+r.Format(p.reserved(step, r)), sized.RequestFrom.Get(r))
}

func withOrigin(figure string, from sizing.Origin) string {
	if from.Kind == 0 {
		return figure
	}
	return figure + " from " + from.String()
}

func (p Pod) raiseLimit(step plan.Step, r quantity.Resource, to int64) string {
	sized, known := p.sized(step)
	if !known {
		return fmt.Sprintf("Raise %s to %s. If the limit is not the step's own, ask the runner's operator.", key(step, "limits", r), r.Format(to))
	}
	limit, boundBy := p.limit(step, r), sized.MaxLimitFrom.Get(r)
	foreign := sized.Limit.Get(r) != limit
	sized.Limit.Set(r, limit)
	proposal, allowed := usage.RaiseLimit(p.Sizes, sized, r, to)
	switch maximum := sized.MaxLimit.Get(r); {
	case allowed && proposal.Limits.Get(r) < to:
		return fmt.Sprintf("To try %s, the most that %s allows, %s", r.Format(maximum), boundBy, proposal.Instruction())
	case allowed && foreign:
		return fmt.Sprintf("To try %s, if the cluster allows it, %s", r.Format(to), proposal.Instruction())
	case allowed:
		return fmt.Sprintf("To try %s, %s", r.Format(to), proposal.Instruction())
	case maximum == 0 || maximum > limit:
		return fmt.Sprintf("The namespace's LimitRange leaves no room for %s: ask the runner's operator for it.", r.Format(to))
	case boundBy != sized.LimitFrom.Get(r):
		return fmt.Sprintf("No more is allowed by %s: ask the runner's operator for a limit of %s.", boundBy, r.Format(to))
	}
	return fmt.Sprintf("Ask the runner's operator for a limit of %s.", r.Format(to))
}

func (p Pod) raiseRequest(step plan.Step, r quantity.Resource, to int64) string {
	sized, known := p.sized(step)
	if !known {
		return fmt.Sprintf("Raise %s to %s.", key(step, "requests", r), r.Format(to))
	}
	proposal, allowed := usage.RaiseRequest(p.Sizes, sized, r, to)
	// A limit that the cluster added would be added again, and a pod whose request is above it is refused.
	added, request := p.limit(step, r), proposal.Requests.Get(r)
	if sized.Limit.Get(r) == 0 && added > 0 && request > added {
		proposal.Limits.Set(r, request)
	}
	switch maximum := sized.MaxRequest.Get(r); {
	case maximum > 0 && maximum <= sized.Unscaled.Get(r):
		return fmt.Sprintf("No more is allowed by %s: ask the runner's operator for a request of %s.", sized.MaxRequestFrom.Get(r), r.Format(to))
	case usage.IsLearned(p.Sizes, sized, r):
		return "Restart the build. The size is learned, and grows after this."
	case allowed && proposal.Requests.Get(r) < to:
		return fmt.Sprintf("To reserve %s, the most that %s allows, %s", r.Format(maximum), sized.MaxRequestFrom.Get(r), proposal.Instruction())
	case allowed:
		return fmt.Sprintf("To reserve %s, %s", r.Format(to), proposal.Instruction())
	}
	return fmt.Sprintf("The namespace's LimitRange leaves no room for %s: ask the runner's operator for it.", r.Format(to))
}

func key(step plan.Step, kind string, r quantity.Resource) string {
	if step.Clone {
		return fmt.Sprintf("clone.resources.%s.%s", kind, r)
	}
	return fmt.Sprintf("resources.%s.%s of %s", kind, r, text.Quote(step.Name))
}

// Scarce is the figure of which a quota or a node has too little.
type Scarce struct {
	// Resource is empty where the quota counts something else, such as pods.
	Resource quantity.Resource
	// Limits means that it counts limits, and not requests.
	Limits bool
}

var refusedStorageLimit = regexp.MustCompile(`needs limits\.ephemeral-storage|maximum ephemeral-storage usage|ephemeral-storage max limit to request ratio`)

// WithSizes adds to the failure of a pod that is too large which step takes the most of a quota, and what the peak would save.
func (f *Failure) WithSizes(sizes sizing.Result) *Failure {
	told := *f
	if sizes.LiftsStorageLimit() && refusedStorageLimit.MatchString(f.Cause) {
		told.Cure = "Only some steps have a limit for ephemeral-storage, so another was given 1PiB, or their limits would bind the whole pod. " +
			"Give one to every step and service and to clone.resources, or to none."
		return &told
	}
	if r := f.Scarce.Resource; r != "" && f.Reason == Quota && len(sizes.Steps) > 0 {
		figure := func(s sizing.Sized) int64 { return s.Unscaled.Get(r) }
		if f.Scarce.Limits {
			figure = func(s sizing.Sized) int64 { return s.Limit.Get(r) }
		}
		step := slices.MaxFunc(sizes.Steps, func(a, b sizing.Sized) int { return cmp.Compare(figure(a), figure(b)) })
		from := step.RequestFrom.Get(r)
		if f.Scarce.Limits {
			from = step.LimitFrom.Get(r)
		}
		if figure(step) > 0 {
			told.Cause += fmt.Sprintf(" The largest step is %s, with %s.", text.Quote(step.Name), withOrigin(r.Format(figure(step)), from))
		}
		// A step can lower any limit, and replace an estimate, but has no say in a minimum.
		if isFloor := from.IsOperators() && figure(step) > step.OwnRequest.Get(r) && step.Estimated.Get(r) == sizing.NoRule; isFloor && !f.Scarce.Limits && !f.QuotaFull {
			told.Cure = "Ask the runner's operator to lower that, or for a larger quota."
		}
	}
	told.Cure = cmp.Or(f.measuredCure(sizes), told.Cure)
	if f.peakWouldHelp(sizes) {
		told.Cure = peakHint(sizes) + " " + told.Cure
	}
	return &told
}

// measuredCure is for a pod that is too large because of what its largest step has needed, and is otherwise empty.
func (f *Failure) measuredCure(sizes sizing.Result) string {
	if f.Scarce != (Scarce{Resource: quantity.Memory}) || f.QuotaFull || len(sizes.Steps) == 0 {
		return ""
	}
	step := slices.MaxFunc(sizes.Steps, func(a, b sizing.Sized) int { return cmp.Compare(a.Unscaled.Memory, b.Unscaled.Memory) })
	if step.Estimated.Memory != sizing.FromHistory || step.Learned.Measured == 0 {
		return ""
	}
	room := "a larger node"
	if f.Reason == Quota {
		room = "a larger quota"
	}
	return fmt.Sprintf("Step %s has needed %s of memory, and the runner reserves no less than that. Ask an operator for %s. If the step needs less now, set %s.",
		text.Quote(step.Name), quantity.FormatBytes(step.Learned.Measured), room, key(plan.Step{Name: step.Name}, "requests", quantity.Memory))
}

func (f *Failure) peakWouldHelp(sizes sizing.Result) bool {
	if r := f.Scarce.Resource; r != "" && !f.Scarce.Limits {
		return sizes.Peak.Get(r) < sizes.Total.Get(r)
	}
	return f.Reason == Unschedulable && sizes.PeakIsSmaller()
}

func peakHint(sizes sizing.Result) string {
	asked := fmt.Sprintf("the pod would ask for cpu %s, memory %s.", quantity.FormatCPU(sizes.Peak.CPU), quantity.FormatBytes(sizes.Peak.Memory))
	if policy, isSet := sizes.ReserveFrom(); isSet {
		return fmt.Sprintf("If the runner's operator set reserve: peak in %s, %s", policy, asked)
	}
	return "With resources: {reserve: peak} " + asked
}
