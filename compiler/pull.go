package compiler

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// writtenPull is the policy that the step or the operator has chosen, or "" if the image's tag decides.
// The clone image is the runner's own, and no build should wait for its registry.
func (d *draft) writtenPull(s *step) corev1.PullPolicy {
	if s.isClone {
		return corev1.PullIfNotPresent
	}
	return cmp.Or(s.source.Pull, corev1.PullPolicy(d.Config.Images.Pull))
}

// pullsAtTurn is true of a step that must get whatever its tag names at its turn. A latest image
// can be pulled before that only if no earlier step can be publishing it.
func pullsAtTurn(d *draft, s *step) bool {
	if written := d.writtenPull(s); written != "" {
		return written == corev1.PullAlways
	}
	return s.image.IsLatest() && !s.image.Official && !followsOnlySetup(d, s)
}

// setPullPolicies has a latest image pulled again, by as few containers as will do. The kubelet asks the
// registry once for each container with Always, and once more for its placeholder, as the policy
// cannot change at a swap. It does so one by one, and refuses a burst of more than ten.
func setPullPolicies(d *draft, publishers publishers) {
	pullers := map[string][]*step{}
	// The images that are in the pod from the start come first.
	for _, late := range []bool{false, true} {
		for _, s := range d.steps {
			if s.Start.Late != late {
				continue
			}
			servedBy := s.getsImageAfter
			if pullsAtTurn(d, s) || s.ancestors.Intersects(publishers.of(s.image)) {
				servedBy = s.sharesTurn
			}
			needsPull := s.image.IsLatest() && !slices.ContainsFunc(pullers[s.image.Full], servedBy)
			s.container.ImagePullPolicy = cmp.Or(d.writtenPull(s), onlyIf(needsPull, corev1.PullAlways), corev1.PullIfNotPresent)
			if s.container.ImagePullPolicy == corev1.PullAlways {
				pullers[s.image.Full] = append(pullers[s.image.Full], s)
			}
		}
	}
}

// getsImageAfter reports whether another step's pull of the same image comes before this step needs it. The other
// is earlier in the pod, or has the image from the start. Gated steps get an image in one swap, and the kubelet goes in order.
func (s *step) getsImageAfter(other *step) bool {
	hasRun := other.When == plan.Always || other.When == plan.OnSuccess && s.When == plan.OnSuccess
	return !other.Start.Late || other.Start.Gated && s.Start.Gated || hasRun && s.ancestors.Has(other.Number) || s.sharesTurn(other)
}

// sharesTurn reports whether both steps get their image in one swap, at their turn.
func (s *step) sharesTurn(other *step) bool {
	return other.Start == s.Start && other.When == s.When && slices.Equal(other.After, s.After)
}
