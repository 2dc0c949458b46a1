package sizing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Result is the size of a pod.
type Result struct {
	// Steps are in the order of Input.Steps.
	Steps   []Sized
	Reserve Reserve
	Learn   Learn
	// Disk is what the history proposes for the workspace.
	Disk Learned
	// IfApplied is the pod under Apply. It is nil unless Learn is Show.
	IfApplied *Result
	// Total is what this pod reserves; Sum and Peak are what it would under each.
	Total, Sum, Peak quantity.Amounts
	// PeakCPU and PeakMemory name the heaviest steps that can run together.
	PeakCPU, PeakMemory []string
	// Extended is the sum of the steps' extended resources.
	Extended map[corev1.ResourceName]int64
	// LimitRanges names the ranges that the pod was fitted to, if any changed a figure.
	LimitRanges []string
	// Warnings concern the whole stage. Summary and Explain include them.
	Warnings []string

	// input has only the dependencies that no others imply.
	input Input
	floor quantity.Amounts
	// evident is what the steps are known to need together. uncut is Total without the ceiling, if there is one.
	evident, uncut quantity.Amounts
}

// IsEstimated reports whether a container's request is changed by figures that the pipeline does not write: learned ones, guesses, or an image's default.
func (r Result) IsEstimated() bool {
	without, err := r.Under(func(in *Input) {
		in.Learn = Off
		for i := range in.Steps {
			in.Steps[i].Default = quantity.Amounts{}
		}
	})
	return err == nil && !slices.EqualFunc(r.Steps, without.Steps, func(a, b Sized) bool { return a.Request == b.Request })
}

// Learns reports whether this stage's use will size the next.
func (r Result) Learns() bool { return r.Learn == Apply && !r.input.Unrecorded }

// applied gives the pod under Apply where Learn is Show, and otherwise the pod itself.
func (r Result) applied() Result {
	if r.IfApplied == nil {
		return r
	}
	return *r.IfApplied
}

// Under sizes the same pod with other settings.
func (r Result) Under(change func(*Input)) (Result, error) {
	in := r.input
	in.Steps = slices.Clone(in.Steps)
	change(&in)
	return size(in)
}

// WarnsOnlyAs reports whether neither the stage nor any step has more warnings than in another sizing of the same steps.
func (r Result) WarnsOnlyAs(other Result) bool {
	return len(r.Warnings) <= len(other.Warnings) &&
		slices.EqualFunc(r.Steps, other.Steps, func(a, b Sized) bool { return len(a.Warnings) <= len(b.Warnings) })
}

// WritesStorage reports whether the pipeline says how much disk it needs, so that none is learned.
func (r Result) WritesStorage() bool { return r.input.writesStorage() }

// WorkspaceOnClaim reports whether the workspace takes none of the pod's ephemeral storage.
func (r Result) WorkspaceOnClaim() bool { return r.input.WorkspaceOnClaim }

// PeakIsSmaller reports whether reserving the peak would shrink this pod.
func (r Result) PeakIsSmaller() bool {
	return r.Peak.CPU < r.Total.CPU || r.Peak.Memory < r.Total.Memory
}

// ReserveFrom gives the policy that sets Reserve, if one does. A pipeline cannot ask for the peak then.
func (r Result) ReserveFrom() (policy Origin, isSet bool) {
	return r.input.ReserveFrom, r.input.ReserveFrom != Origin{}
}

// Sized is the size of one container.
type Sized struct {
	Name, Image       string
	Clone, Privileged bool
	Request, Limit    quantity.Amounts
	// RequestRules and LimitRules say what made each figure.
	RequestRules, LimitRules Rules
	// OwnRequest and OwnLimit are what the pipeline says for this step.
	OwnRequest, OwnLimit quantity.Amounts
	// Base is the request before any share of the stage total, and Unscaled the
	// request under Sum. Under Peak the pod still has room for Base while the
	// step runs, so use is judged against these and never against Request.
	Base, Unscaled quantity.Amounts
	// MinRequest and MaxRequest bound the request that the pipeline can get for this step
	// by asking, its own limit aside. A zero in MaxRequest means no bound.
	MinRequest, MaxRequest quantity.Amounts
	// MaxLimit is the highest limit that the pipeline can get for this step, or zero.
	MaxLimit quantity.Amounts
	// These say who set Unscaled, Limit, MaxRequest and MaxLimit.
	RequestFrom, LimitFrom, MaxRequestFrom, MaxLimitFrom Origins
	// Learned is what the history proposes, whether or not it is applied.
	Learned Learned
	// Estimated has the rule of the learned figure, default or guess that stands in for a request.
	Estimated Rules
	// unscaledRules say what made Unscaled.
	unscaledRules Rules
	// unestimated is Base without an estimate.
	unestimated quantity.Amounts
	// liftsStorage is set by liftPodStorageLimit.
	liftsStorage bool
	// Extended holds a zero where a LimitRange would otherwise fill in its default.
	Extended map[corev1.ResourceName]int64
	// Warnings belong in this step's log. Explain includes them, Summary does not.
	Warnings []string
}

// Requirements returns the container's resources. CPU and memory requests are
// always written, so that no LimitRange fills in its default. So is a storage
// request beside a limit, even 0, or the API server would copy the limit.
func (s Sized) Requirements() corev1.ResourceRequirements {
	requests, limits := corev1.ResourceList{}, corev1.ResourceList{}
	for _, r := range quantity.Resources() {
		name, request, limit := corev1.ResourceName(r), s.Request.Get(r), s.Limit.Get(r)
		if r == quantity.Storage && s.liftsStorage {
			limit = maxAmount
		}
		if r != quantity.Storage || request > 0 || limit > 0 {
			requests[name] = toKubernetes(name, request)
		}
		if limit > 0 {
			limits[name] = toKubernetes(name, limit)
		}
	}
	for name, n := range s.Extended {
		requests[name], limits[name] = toKubernetes(name, n), toKubernetes(name, n)
	}
	if len(limits) == 0 {
		limits = nil
	}
	return corev1.ResourceRequirements{Requests: requests, Limits: limits}
}

func toKubernetes(name corev1.ResourceName, n int64) resource.Quantity {
	switch {
	case name == corev1.ResourceCPU:
		return *resource.NewMilliQuantity(n, resource.DecimalSI)
	case name == corev1.ResourceMemory, name == corev1.ResourceEphemeralStorage, quantity.IsHugePages(string(name)):
		return *resource.NewQuantity(n, resource.BinarySI)
	}
	return *resource.NewQuantity(n, resource.DecimalSI)
}
